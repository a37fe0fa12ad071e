// Builds Arrow arrays from JavaScript values, for a type that is already known.
import { Data, type DataType, type Dictionary, Vector } from "apache-arrow";
import { entryType } from "../types/arrow-schema.ts";
import { byteWidth, type ColumnType, sizeOf, type TypeOf } from "../types/column-type.ts";
import {
  doesNotFit,
  type FieldPath,
  inside,
  invalidValue,
  withinLists,
  withinRows,
} from "../types/errors.ts";
import { NUMBER_ARRAYS } from "../types/model.ts";
import { allocate, bytesOf, elementOf, isTypedArray } from "../types/scalars.ts";
import { TypedValue } from "../types/typed-value.ts";
import {
  bitmap,
  buildBinaries,
  buildBooleans,
  buildDates,
  buildDecimals,
  buildFixedBinaries,
  buildNumbers,
  buildStrings,
  buildTicks,
  checkOffset,
} from "./build-scalars.ts";
import { checkShape } from "./infer.ts";
import { flatten, isList, isRecord, valuesByKey } from "./values.ts";

type Values = readonly unknown[];

/** The buffers of an array, less its validity. */
interface Parts {
  offsets?: Int32Array | BigInt64Array;
  values?: ArrayBufferView;
  children?: Data[];
  dictionary?: Vector;
}

export function assemble(
  type: DataType,
  length: number,
  parts: Parts,
  nulls = 0,
  validity?: Uint8Array,
): Data {
  const buffers = [parts.offsets, parts.values, validity ?? new Uint8Array(0)] as ConstructorParameters<
    typeof Data
  >[4];
  return new Data(type, 0, length, nulls, buffers, parts.children, parts.dictionary);
}

/**
 * Stores values as `type`, whose Arrow form is `stored`. A value of another kind is converted where that
 * loses nothing, and is otherwise a `ValueError`.
 */
export function buildData(values: Values, type: ColumnType, stored: DataType, where: FieldPath): Data {
  if (type.kind === "null") {
    const row = values.findIndex((value) => value != null);
    if (row >= 0) throw doesNotFit(where, type, values[row], row);
    if (!type.fallback) return assemble(stored, values.length, {}, values.length);
    return buildData(values, { ...type.fallback, required: type.required }, stored, where);
  }
  let nulls = 0;
  let hasTyped = false;
  for (let row = 0; row < values.length; row++) {
    const value = values[row];
    if (value === null && type.required) throw doesNotFit(where, type, null, row);
    if (value == null) nulls += type.required ? 0 : 1;
    else if (typeof value === "object" && value instanceof TypedValue) hasTyped = true;
  }
  if (hasTyped) values = values.map((value) => (value instanceof TypedValue ? value.as(type) : value));
  const validity = nulls > 0 ? bitmap(values.length, (row) => values[row] != null) : undefined;
  return assemble(stored, values.length, buildParts(values, type, stored, where), nulls, validity);
}

export function offsetsOfWidth(offsets: Int32Array, large: boolean): Int32Array | BigInt64Array {
  return large ? BigInt64Array.from(offsets, BigInt) : offsets;
}

function childOf(stored: DataType, index = 0): DataType {
  return stored.children[index]!.type as DataType;
}

function buildParts(values: Values, type: ColumnType, stored: DataType, where: FieldPath): Parts {
  switch (type.kind) {
    case "null":
      return {};
    case "bool":
      return { values: buildBooleans(values, type, where) };
    case "number":
      return { values: buildNumbers(values, type.name, type, where) };
    case "time":
    case "duration":
      return { values: buildTicks(values, type, where) };
    case "date":
    case "timestamp":
      return { values: buildDates(values, type, where) };
    case "decimal":
      return { values: buildDecimals(values, type, where) };
    case "fixed_binary":
      return { values: buildFixedBinaries(values, type, where) };
    case "string":
    case "binary": {
      const { offsets, bytes } = (type.kind === "string" ? buildStrings : buildBinaries)(values, type, where);
      return { offsets: offsetsOfWidth(offsets, type.large), values: bytes };
    }
    case "list":
    case "fixed_list":
      return buildLists(values, type, stored, where);
    case "struct":
      return buildStructs(values, type, stored, where);
    case "map":
      return buildMaps(values, type, stored, where);
    case "dictionary":
      return buildDictionary(values, type, stored as Dictionary, where);
    case "tensor":
      return buildTensors(values, type, stored, where);
  }
}

function checkAll(
  values: Values,
  type: ColumnType,
  where: FieldPath,
  fits: (value: unknown) => boolean,
): void {
  const row = values.findIndex((value) => value != null && !fits(value));
  if (row >= 0) throw doesNotFit(where, type, values[row], row);
}

function buildLists(
  values: Values,
  type: TypeOf<"list" | "fixed_list">,
  stored: DataType,
  where: FieldPath,
): Parts {
  checkAll(values, type, where, (value) => isList(value) || isTypedArray(value));
  let { items, offsets } = flatten(values);
  if (type.kind === "fixed_list") {
    const [dense, starts, { size }] = [items, offsets, type];
    const row = values.findIndex((value, at) => value != null && starts[at + 1]! - starts[at]! !== size);
    if (row >= 0) throw doesNotFit(where, type, values[row], row);
    if (dense.length < values.length * size) {
      items = values.flatMap((value, at) =>
        value == null ? Array.from({ length: size }) : dense.slice(starts[at], starts[at + 1]),
      );
      offsets = starts.map((_, at) => at * size);
    }
  }
  const child = withinLists(offsets, () => buildData(items, type.item, childOf(stored), inside(where, "[]")));
  return {
    offsets: type.kind === "list" ? offsetsOfWidth(offsets, type.large) : undefined,
    children: [child],
  };
}

function hasTextKeys(value: unknown): value is Map<string, unknown> {
  return value instanceof Map && [...value.keys()].every((key) => typeof key === "string");
}

function buildStructs(given: Values, type: TypeOf<"struct">, stored: DataType, where: FieldPath): Parts {
  const values = given.map((value) => (hasTextKeys(value) ? Object.fromEntries(value) : value));
  checkAll(values, type, where, isRecord);
  const columns = valuesByKey(values, where);
  const names = new Set(type.members.map(({ name }) => name));
  for (const [name, inner] of columns) {
    const row = names.has(name) ? -1 : inner.findIndex((value) => value != null);
    if (row < 0) continue;
    throw invalidValue(where, row, `has the key "${name}", which its type lacks. Add it under "schema".`);
  }
  const children = type.members.map(({ name, type: member }, at) => {
    const inner = columns.get(name) ?? values.map((value) => (value == null ? undefined : null));
    return buildData(inner, member, childOf(stored, at), inside(where, `.${name}`));
  });
  return { children };
}

function buildMaps(values: Values, type: TypeOf<"map">, stored: DataType, where: FieldPath): Parts {
  checkAll(values, type, where, (value) => value instanceof Map || isRecord(value));
  const { items, offsets } = flatten(
    values.map((value) => (isRecord(value) ? Object.entries(value) : value)),
  );
  const entries = (items as [unknown, unknown][]).map(([key, value]) => ({ key, value }));
  const child = withinLists(offsets, () => buildData(entries, entryType(type), childOf(stored), where));
  return { offsets, children: [child] };
}

/** Numbers the values in the order of their first use, so that equal rows give equal bytes. */
function buildDictionary(
  values: Values,
  type: TypeOf<"dictionary">,
  stored: Dictionary,
  where: FieldPath,
): Parts {
  const indices = new Int32Array(values.length);
  const known = new Map<unknown, number>();
  const distinct: unknown[] = [];
  values.forEach((value, row) => {
    if (value == null) return;
    const key = dictionaryKey(value, row);
    if (!known.has(key)) known.set(key, distinct.push(value) - 1);
    indices[row] = known.get(key)!;
  });
  const build = () => buildData(distinct, type.value, stored.dictionary as DataType, where);
  const dictionary = withinRows((entry) => values.indexOf(distinct[entry]), build);
  return { values: indices, dictionary: new Vector([dictionary]) };
}

function dictionaryKey(value: unknown, row: number): unknown {
  if (value instanceof Uint8Array) return Buffer.from(value).toString("latin1");
  if (value instanceof Date) return `${value.getTime()} ${JSON.stringify(Object.values(value))}`;
  // A map would take -0 for 0, and would share objects by identity, which equal rows need not have.
  return typeof value === "object" || Object.is(value, -0) ? `\0${row}` : value;
}

interface Shaped {
  elements: ArrayLike<unknown>;
  shape: number[];
}

/** The shape of nested arrays, if they are rectangular. */
function shapeOfArrays(value: unknown, rank: number): number[] | undefined {
  if (rank === 0) return value == null || typeof value === "object" ? undefined : [];
  if (!Array.isArray(value)) return undefined;
  const first = value.length > 0 ? shapeOfArrays(value[0], rank - 1) : Array<number>(rank - 1).fill(0);
  const agrees = (item: unknown) => shapeOfArrays(item, rank - 1)?.join() === first?.join();
  return first && value.every(agrees) ? [value.length, ...first] : undefined;
}

function toShaped(value: unknown, type: TypeOf<"tensor">, where: FieldPath, row: number): Shaped {
  let elements: ArrayLike<unknown> = [];
  let shape: number[] | undefined;
  if (isTypedArray(value)) {
    if (value.shape) checkShape(value, value.shape, where, row);
    [elements, shape] = [value, value.shape ?? [value.length]];
  } else if (Array.isArray(value)) {
    shape = shapeOfArrays(value, type.shape.length) ?? shapeOfArrays(value, 1);
    if (shape) elements = value.flat(shape.length);
    // An empty array says nothing of its inner dimensions, so those come from the type.
    const empty = shape?.indexOf(0) ?? -1;
    if (empty >= 0) shape = shape!.map((length, axis) => (axis > empty ? (type.shape[axis] ?? 0) : length));
  }
  const isFlat = shape?.length === 1 || (Array.isArray(value) && value.length === 0);
  if (isFlat && sizeOf(type.shape) === elements.length) shape = type.shape as number[];
  const fits = shape?.length === type.shape.length && shape.every((n, axis) => n === (type.shape[axis] ?? n));
  if (fits) return { elements, shape: shape! };
  throw doesNotFit(where, type, shape ? `a tensor of the shape ${shape.join("×")}` : value, row);
}

function buildTensors(values: Values, type: TypeOf<"tensor">, stored: DataType, where: FieldPath): Parts {
  const size = sizeOf(type.shape);
  const width = byteWidth(type.element);
  const offsets = new Int32Array(values.length + 1);
  const tensors = Array.from(values, (value, row) => {
    const shaped = value == null ? undefined : toShaped(value, type, where, row);
    offsets[row + 1] = checkOffset(offsets[row]! + (size ?? shaped?.elements.length ?? 0), where, row);
    return shaped;
  });
  const total = offsets[values.length]!;
  const bytes = allocate(total * width);
  tensors.forEach((shaped, row) => {
    if (!shaped) return bytes.fill(0, offsets[row]! * width, offsets[row + 1]! * width);
    const { elements } = shaped;
    const convert = () => buildNumbers(elements, type.element, type, where);
    const hasType = isTypedArray(elements) && elementOf(elements) === type.element;
    bytes.set(bytesOf(hasType ? elements : withinRows(() => row, convert)), offsets[row]! * width);
  });
  const elements = { values: new NUMBER_ARRAYS[type.element](bytes.buffer as ArrayBuffer, 0, total) };
  if (size !== undefined) return { children: [assemble(childOf(stored), total, elements)] };

  const rank = type.shape.length;
  const shapes = new Int32Array(values.length * rank);
  tensors.forEach((shaped, row) => shaped && shapes.set(shaped.shape, row * rank));
  const [dataType, shapeType] = [childOf(stored, 0), childOf(stored, 1)];
  const data = { offsets, children: [assemble(childOf(dataType), total, elements)] };
  const shape = { children: [assemble(childOf(shapeType), shapes.length, { values: shapes })] };
  return { children: [assemble(dataType, values.length, data), assemble(shapeType, values.length, shape)] };
}
