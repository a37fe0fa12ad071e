import { type Data, DataType, type Dictionary, type Field, Vector } from "apache-arrow";
import { typeOfField } from "../types/arrow-schema.ts";
import type { Place } from "../types/errors.ts";
import { allocate, bytesOf } from "../types/scalars.ts";
import { assemble, buildData } from "./build.ts";
import { checkOffset } from "./build-scalars.ts";
import { isBitSet, isView, offsetAt, readerOf } from "./read.ts";

/** Values `start` up to `end` of a chunk. Without a chunk, that many positions under a null. */
export interface Run {
  data?: Data;
  start: number;
  end: number;
}

/**
 * One array in Arrow's memory format, in its canonical form: offsets start at 0, and whatever lies under
 * a null is empty or zero. Its values are pieces, so that large ones stay where they are.
 */
export interface Layout {
  type: DataType;
  length: number;
  nulls: number;
  validity?: Uint8Array;
  offsets?: Int32Array | BigInt64Array;
  values?: Uint8Array[];
  children: Layout[];
  dictionary?: Layout;
}

/** Below this, copying a piece costs less than keeping track of it. */
const MIN_PIECE_BYTES = 16 * 1024;

export function wholeRuns(chunks: readonly Data[]): Run[] {
  return chunks.map((data) => ({ data, start: 0, end: data.length }));
}

function lengthOf(runs: Run[]): number {
  return runs.reduce((sum, { start, end }) => sum + end - start, 0);
}

/** Bytes for each value of a type that has neither offsets nor children. */
export function widthOf(type: DataType): number {
  if (DataType.isFixedSizeBinary(type)) return type.byteWidth;
  if (DataType.isDecimal(type)) return type.bitWidth / 8;
  return (type.ArrayType as Uint8ArrayConstructor).BYTES_PER_ELEMENT;
}

export function hasOffsets(type: DataType): boolean {
  return (
    isLarge(type) ||
    DataType.isUtf8(type) ||
    DataType.isBinary(type) ||
    DataType.isList(type) ||
    DataType.isMap(type)
  );
}

export function isLarge(type: DataType): boolean {
  return DataType.isLargeUtf8(type) || DataType.isLargeBinary(type) || DataType.isLargeList(type);
}

/** Lays `runs` end to end as the canonical `field`. Positions under a null are null too, if `blankIsNull`. */
export function layOut(field: Field, runs: Run[], place: Place, blankIsNull = field.nullable): Layout {
  const type = field.type as DataType;
  const length = lengthOf(runs);
  if (DataType.isNull(type)) return { type, length, nulls: length, children: [] };
  if (DataType.isDictionary(type)) return layOutDictionary(field, runs, place);
  if (runs.some(({ data }) => data && isView(data.type as DataType)))
    runs = wholeRuns([rebuild(field, runs, place)]);
  const split = splitAtNulls(runs, length, blankIsNull);
  const layout = { type, length, nulls: split.nulls, validity: split.validity, children: [] };
  return { ...layout, ...layOutContent(type, split.runs, length, place) };
}

function layOutContent(type: DataType, runs: Run[], length: number, place: Place): Partial<Layout> {
  const into = (index: number, scale: number) =>
    runs.map(({ data, start, end }) => ({
      data: data?.children[index],
      start: start * scale,
      end: end * scale,
    }));
  if (DataType.isStruct(type)) {
    return { children: type.children.map((child, index) => layOut(child, into(index, 1), place)) };
  }
  if (DataType.isFixedSizeList(type)) {
    return { children: [layOut(type.children[0]!, into(0, type.listSize), place, false)] };
  }
  if (DataType.isBool(type)) return { values: [joinBits(runs, length)] };
  if (!hasOffsets(type)) return { values: gatherBytes(runs, widthOf(type)) };
  const offsets = joinOffsets(runs, length, place);
  const spans = runs.flatMap(({ data, start, end }) =>
    data ? { data, start: offsetAt(data, start), end: offsetAt(data, end) } : [],
  );
  const sized = isLarge(type) ? BigInt64Array.from(offsets, BigInt) : offsets;
  const item = type.children?.[0];
  if (!item) return { offsets: sized, values: gatherBytes(spans, 1) };
  const items = spans.map((span) => ({ ...span, data: span.data.children[0] }));
  return { offsets: sized, children: [layOut(item, items, place)] };
}

/** Goes through JavaScript values, for the arrays whose buffers cannot simply be joined. */
function rebuild(field: Field, runs: Run[], place: Place): Data {
  const type = typeOfField(field, []);
  const values: unknown[] = [];
  const readers = new Map<Data, (index: number) => unknown>();
  for (const { data, start, end } of runs) {
    if (data && !readers.has(data)) readers.set(data, readerOf(data, type));
    const read = data && readers.get(data);
    for (let index = start; index < end; index++) values.push(read?.(index));
  }
  return buildData(values, type, field.type as DataType, place);
}

function layOutDictionary(field: Field, runs: Run[], place: Place): Layout {
  const type = field.type as Dictionary;
  const data = rebuild(field, runs, place);
  const entries = field.clone({ type: type.dictionary as DataType });
  return {
    type,
    length: data.length,
    nulls: data.nullCount,
    validity: data.nullCount > 0 ? data.nullBitmap : undefined,
    values: [bytesOf(data.values as Int32Array)],
    children: [],
    dictionary: layOut(entries, wholeRuns(data.dictionary!.data), place),
  };
}

/** Cuts runs so that each is all values or all blanks. */
function splitAtNulls(runs: Run[], length: number, blankIsNull: boolean) {
  const hasNulls = ({ data }: Run) => (data ? data.nullCount > 0 : blankIsNull);
  if (!runs.some(hasNulls)) return { runs, nulls: 0 };
  const validity = new Uint8Array(Math.ceil(length / 8));
  const split: Run[] = [];
  let [at, nulls] = [0, 0];
  for (const run of runs) {
    const { data, start, end } = run;
    const allValid = !hasNulls(run);
    let last: Run | undefined;
    for (let index = start; index < end; index++, at++) {
      const valid = allValid || (data !== undefined && isBitSet(data.nullBitmap, data.offset + index));
      if (valid) validity[at >> 3]! |= 1 << (at & 7);
      else nulls++;
      const source = valid ? data : undefined;
      if (last && last.data === source) last.end++;
      else split.push((last = { data: source, start: index, end: index + 1 }));
    }
  }
  return { runs: split, nulls, validity: nulls > 0 ? validity : undefined };
}

function joinBits(runs: Run[], length: number): Uint8Array {
  const bits = new Uint8Array(Math.ceil(length / 8));
  let at = 0;
  for (const { data, start, end } of runs) {
    for (let index = start; index < end; index++, at++) {
      if (data && isBitSet(data.values as Uint8Array, data.offset + index)) bits[at >> 3]! |= 1 << (at & 7);
    }
  }
  return bits;
}

function joinOffsets(runs: Run[], length: number, place: Place): Int32Array {
  const offsets = new Int32Array(length + 1);
  let at = 0;
  for (const { data, start, end } of runs) {
    const base = offsets[at]!;
    if (!data) offsets.fill(base, at + 1, (at += end - start) + 1);
    else {
      const shift = base - offsetAt(data, start);
      checkOffset(offsetAt(data, end) + shift, place, at);
      for (let index = start + 1; index <= end; index++) offsets[++at] = offsetAt(data, index) + shift;
    }
  }
  return offsets;
}

function gatherBytes(runs: Run[], width: number): Uint8Array[] {
  const slice = ({ data, start, end }: Run) => {
    const { buffer, byteOffset } = data!.values as ArrayBufferView;
    return new Uint8Array(buffer, byteOffset + start * width, (end - start) * width);
  };
  const used = runs.filter(({ start, end }) => end > start && width > 0);
  const total = lengthOf(used) * width;
  if (used.length <= 1 || total >= used.length * MIN_PIECE_BYTES) {
    return used.map((run) => (run.data ? slice(run) : new Uint8Array((run.end - run.start) * width)));
  }
  const bytes = new Uint8Array(total);
  let at = 0;
  for (const run of used) {
    if (run.data) bytes.set(slice(run), at);
    at += (run.end - run.start) * width;
  }
  return [bytes];
}

export function joinPieces(pieces: Uint8Array[]): Uint8Array {
  if (pieces.length === 1) return pieces[0]!;
  const bytes = bytesOf(allocate(pieces.reduce((sum, piece) => sum + piece.length, 0)));
  let at = 0;
  for (const piece of pieces) {
    bytes.set(piece, at);
    at += piece.length;
  }
  return bytes;
}

/** A layout as one chunk. Values in a single piece are not copied. */
export function toData({
  type,
  length,
  nulls,
  validity,
  offsets,
  values,
  children,
  dictionary,
}: Layout): Data {
  const bytes = values && joinPieces(values);
  const View = (DataType.isDictionary(type) ? Int32Array : type.ArrayType) as Uint8ArrayConstructor;
  const parts = {
    offsets,
    values: bytes && new View(bytes.buffer, bytes.byteOffset, bytes.length / View.BYTES_PER_ELEMENT),
    children: children.map(toData),
    dictionary: dictionary && new Vector([toData(dictionary)]),
  };
  return assemble(type, length, parts, nulls, validity);
}
