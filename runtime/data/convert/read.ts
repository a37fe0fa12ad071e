import { isAscii } from "node:buffer";
import { type Data, DataType, Vector } from "apache-arrow";
import { type ColumnType, type NumberName, sizeOf, type TypeOf } from "../types/column-type.ts";
import type { NumericArray, Row, Tensor } from "../types/model.ts";
import { dayToDate, formatDecimal, halfToNumber, narrowInteger, ticksToDate } from "../types/scalars.ts";
import { setKey } from "./values.ts";

// Arrow's `slice` moves the views of values, of offsets and of fixed-size children. Only bitmaps are
// still to be read from `data.offset`.

type Reader = (index: number) => unknown;

/** A substring keeps its whole parent alive, so only this much is decoded at once. */
const MAX_DECODED_BYTES = 2 ** 24;

export function isBitSet(bits: Uint8Array, index: number): boolean {
  return (bits[index >> 3]! & (1 << (index & 7))) !== 0;
}

export function isView(type: DataType): boolean {
  return DataType.isUtf8View(type) || DataType.isBinaryView(type);
}

/** Where the value at `index` starts, in a string, binary, list or map. */
export function offsetAt(data: Data, index: number): number {
  // An empty array may come without any offsets.
  return Number((data.valueOffsets as Int32Array | BigInt64Array)[index] ?? 0);
}

/** Reads the values of one chunk in the form that they have in rows. Bytes and tensors are views of its memory. */
export function readerOf(data: Data, type: ColumnType): Reader {
  if (type.kind === "null") return () => null;
  const read = valueReader(data, type);
  if (data.nullCount === 0) return read;
  const { nullBitmap, offset } = data;
  return (index) => (isBitSet(nullBitmap, offset + index) ? read(index) : null);
}

export function readValues(chunks: readonly Data[], type: ColumnType): unknown[] {
  const values: unknown[] = [];
  for (const data of chunks) {
    const read = readerOf(data, type);
    for (let index = 0; index < data.length; index++) values.push(read(index));
  }
  return values;
}

function valueReader(data: Data, type: ColumnType): Reader {
  const values = data.values as NumericArray;
  switch (type.kind) {
    case "null":
      return () => null;
    case "bool":
      return (index) => isBitSet(values as Uint8Array, data.offset + index);
    case "number":
      return type.name === "float16"
        ? (index) => halfToNumber(values[index] as number)
        : numberReader(values);
    case "time":
    case "duration":
      return numberReader(values);
    case "date":
      return (index) => dayToDate(values[index]!, type.bits);
    case "timestamp":
      return (index) => ticksToDate(values[index] as bigint, type.unit);
    case "decimal":
      return decimalReader(values as Uint32Array, type);
    case "string":
    case "binary":
      return bytesReader(data, type.kind === "string");
    case "fixed_binary":
      return (index) => Buffer.from(values.buffer, values.byteOffset + index * type.size, type.size);
    case "list":
    case "fixed_list":
      return listReader(data, type);
    case "struct":
      return structReader(data, type);
    case "map":
      return mapReader(data, type);
    case "dictionary":
      return dictionaryReader(data, type);
    case "tensor":
      return tensorReader(data, type);
  }
}

function numberReader(values: NumericArray): Reader {
  if (values instanceof Float64Array || values.BYTES_PER_ELEMENT < 8) return (index) => values[index];
  // Most 64-bit integers are small, and their halves give a number without making a bigint.
  const halves = new Uint32Array(values.buffer, values.byteOffset, values.length * 2);
  return (index) =>
    halves[2 * index + 1] === 0 ? halves[2 * index] : narrowInteger(values[index] as bigint);
}

function decimalReader(words: Uint32Array, { bits, scale }: TypeOf<"decimal">): Reader {
  const width = bits / 32;
  return (index) => {
    let digits = 0n;
    for (let word = width - 1; word >= 0; word--)
      digits = (digits << 32n) | BigInt(words[index * width + word]!);
    return formatDecimal(BigInt.asIntN(bits, digits), scale);
  };
}

function bytesReader(data: Data, asText: boolean): Reader {
  if (isView(data.type as DataType)) return viewReader(data, asText);
  const { buffer, byteOffset, byteLength } = data.values as Uint8Array;
  const bytes = Buffer.from(buffer, byteOffset, byteLength);
  if (!asText) return (index) => bytes.subarray(offsetAt(data, index), offsetAt(data, index + 1));
  const [start, end] = [offsetAt(data, 0), offsetAt(data, data.length)];
  const decode = (index: number) => bytes.toString("utf8", offsetAt(data, index), offsetAt(data, index + 1));
  if (end - start > MAX_DECODED_BYTES || !isAscii(bytes.subarray(start, end))) return decode;
  const text = bytes.toString("latin1", start, end);
  return (index) => text.slice(offsetAt(data, index) - start, offsetAt(data, index + 1) - start);
}

const VIEW_BYTES = 16;
const MAX_INLINE_BYTES = 12;

function viewReader(data: Data, asText: boolean): Reader {
  const wrap = ({ buffer, byteOffset, byteLength }: Uint8Array) =>
    Buffer.from(buffer, byteOffset, byteLength);
  const views = wrap(data.values as Uint8Array);
  const buffers = data.variadicBuffers.map(wrap);
  return (index) => {
    const at = index * VIEW_BYTES;
    const length = views.readInt32LE(at);
    const [source, start] =
      length <= MAX_INLINE_BYTES
        ? [views, at + 4]
        : [buffers[views.readInt32LE(at + 8)]!, views.readInt32LE(at + 12)];
    return asText ? source.toString("utf8", start, start + length) : source.subarray(start, start + length);
  };
}

/** The items that the lists of `data` use. A slice's child is still that of the whole array. */
function usedItems(data: Data): { items: Data; first: number } {
  const first = offsetAt(data, 0);
  return { items: data.children[0]!.slice(first, offsetAt(data, data.length) - first), first };
}

function listReader(data: Data, type: TypeOf<"list" | "fixed_list">): Reader {
  const { items, first } = type.kind === "list" ? usedItems(data) : { items: data.children[0]!, first: 0 };
  const read = readerOf(items, type.item);
  const startOf = (index: number) =>
    type.kind === "list" ? offsetAt(data, index) - first : index * type.size;
  return (index) => {
    const list: unknown[] = [];
    for (let at = startOf(index), end = startOf(index + 1); at < end; at++) list.push(read(at));
    return list;
  };
}

export function structReader(
  data: Data,
  { members }: Pick<TypeOf<"struct">, "members">,
): (index: number) => Row {
  const names = members.map(({ name }) => name);
  const readers = members.map(({ type }, at) => readerOf(data.children[at]!, type));
  // Copying a template gives each row its final layout at once, which adding keys one by one does not.
  const template: Row = {};
  for (const name of names) setKey(template, name, null);
  return (index) => {
    const row = { ...template };
    for (let at = 0; at < names.length; at++) row[names[at]!] = readers[at]!(index);
    return row;
  };
}

function mapReader(data: Data, type: TypeOf<"map">): Reader {
  const { items, first } = usedItems(data);
  const readKey = readerOf(items.children[0]!, type.key);
  const readValue = readerOf(items.children[1]!, type.value);
  return (index) => {
    const map = new Map<unknown, unknown>();
    const end = offsetAt(data, index + 1) - first;
    for (let at = offsetAt(data, index) - first; at < end; at++) map.set(readKey(at), readValue(at));
    return map;
  };
}

/** Decodes only the entries in use: ten rows may come with a dictionary of millions. */
function dictionaryReader(data: Data, type: TypeOf<"dictionary">): Reader {
  const indices = data.values as NumericArray;
  const dictionary = data.dictionary ?? new Vector([]);
  const decoded = new Map<number, unknown>();
  return (index) => {
    const key = Number(indices[index]);
    if (decoded.has(key)) return decoded.get(key);
    const [entry] = dictionary.slice(key, key + 1).data;
    const value = readerOf(entry!, type.value)(0);
    if (typeof value !== "object") decoded.set(key, value);
    return value;
  };
}

/** A view of some elements with a shape. JavaScript has no float16 before Node 24, so those are converted. */
export function tensorView(
  values: NumericArray,
  element: NumberName,
  start: number,
  shape: number[],
): Tensor {
  const view = values.subarray(start, start + sizeOf(shape)!);
  const tensor = (
    element === "float16" ? Float32Array.from(view as Uint16Array, halfToNumber) : view
  ) as Tensor;
  tensor.shape = shape;
  return tensor;
}

function tensorReader(data: Data, { element, shape }: TypeOf<"tensor">): Reader {
  const [first, second] = data.children;
  const size = sizeOf(shape);
  if (size !== undefined) {
    return (index) =>
      tensorView(first!.values as NumericArray, element, index * size, shape.slice() as number[]);
  }
  const values = first!.children[0]!.values as NumericArray;
  const shapes = second!.children[0]!.values as Int32Array;
  const rank = shape.length;
  return (index) =>
    tensorView(values, element, offsetAt(first!, index), [
      ...shapes.subarray(index * rank, (index + 1) * rank),
    ]);
}
