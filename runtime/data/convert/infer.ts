import { JobError } from "../../support/errors.ts";
import {
  type ColumnType,
  isFloat,
  MAX_DEPTH,
  type NumberName,
  sizeOf,
  type TypeOf,
} from "../types/column-type.ts";
import {
  describeValue,
  type FieldPath,
  inside,
  invalidValue,
  ValueError,
  withinLists,
} from "../types/errors.ts";
import { finalType, finerUnit, mergeTypes, widenNumbers } from "../types/merge.ts";
import type { NumericArray } from "../types/model.ts";
import {
  DAY_MS,
  dayToDate,
  elementOf,
  FLOAT_LIMITS,
  INTEGER_RANGES,
  isTypedArray,
  narrowInteger,
  parseNumeral,
  type PreciseDate,
  ticksToDate,
  toDecimal,
  unitOf,
} from "../types/scalars.ts";
import { TypedValue } from "../types/typed-value.ts";
import { flatten, isList, isRecord, valuesByKey } from "./values.ts";

// A column's type is the merge of one type for each value, which depends on that value and the hint
// alone. That is why it comes out the same wherever the rows are cut.

type Hint = ColumnType | undefined;
type Infer = (values: readonly unknown[], hint: Hint, where: FieldPath) => ColumnType;

/** The type for some values. They keep the type `hint` as far as they fit it. */
export function inferType(values: readonly unknown[], hint: Hint, where: FieldPath): ColumnType {
  if (hint?.kind === "null") hint = hint.fallback && { ...hint.fallback, required: hint.required };
  const plain = hint?.kind === "dictionary" ? hint.value : hint;
  const firstRows = findFamilies(values, plain, where);
  let type: ColumnType = { kind: "null", fallback: hint && finalType({ ...hint, required: false }) };
  for (const [infer, row] of firstRows) {
    checkDepth(values[row], where, row);
    const mask = (value: unknown) => (value != null && familyOf(value, plain) === infer ? value : undefined);
    type = mergeAt(type, infer(firstRows.size === 1 ? values : values.map(mask), plain, where), where, row);
  }
  if (hint?.kind === "dictionary" && type.kind === plain?.kind) type = { kind: "dictionary", value: type };
  return { ...type, required: hint?.required && !values.includes(null) };
}

/** Each family of values that occurs, with its first row. */
function findFamilies(values: readonly unknown[], hint: Hint, where: FieldPath): Map<Infer, number> {
  const firstRows = new Map<Infer, number>();
  let last: Infer | undefined;
  for (let row = 0; row < values.length; row++) {
    if (values[row] == null) continue;
    const infer = familyOf(values[row], hint);
    if (!infer) throw unsupported(values[row], where, row);
    if (infer !== last && !firstRows.has(infer)) firstRows.set(infer, row);
    last = infer;
  }
  return firstRows;
}

function mergeAt(a: ColumnType, b: ColumnType, where: FieldPath, row: number): ColumnType {
  try {
    return mergeTypes(a, b, where);
  } catch (error) {
    throw error instanceof JobError ? new ValueError("SchemaConflict", error.message, row) : error;
  }
}

function unsupported(value: unknown, where: FieldPath, row: number): Error {
  const fix =
    value instanceof Promise
      ? "Await it."
      : "Use numbers, strings, booleans, bigints, valid dates, typed arrays, arrays, maps and plain objects.";
  return invalidValue(where, row, `cannot store ${describeValue(value)}. ${fix}`);
}

/** Goes depth first through one value, because a cycle multiplies the values at each level. */
function checkDepth(value: unknown, where: FieldPath, row: number, depth = where.depth): void {
  if (depth > MAX_DEPTH) {
    throw invalidValue(where, row, `is nested more than ${MAX_DEPTH} levels deep, or contains itself.`);
  }
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return;
  const inner = value instanceof Map || isList(value) ? value : isRecord(value) ? Object.values(value) : [];
  for (const item of inner instanceof Map ? inner.values() : inner) checkDepth(item, where, row, depth + 1);
}

function familyOf(value: unknown, hint: Hint): Infer | undefined {
  switch (typeof value) {
    case "number":
    case "bigint":
      return hint && hint.kind !== "number" && fitsAsNumber(value, hint) ? keepHint : inferNumbers;
    case "string":
      return hint?.kind === "decimal" ? decimalFamily(value, hint) : inferStrings;
    case "boolean":
      return inferBooleans;
    case "object":
      return objectFamily(value, hint);
    default:
      return undefined;
  }
}

function objectFamily(value: unknown, hint: Hint): Infer | undefined {
  if (isList(value)) return inferLists;
  if (isTypedArray(value)) {
    if (value.shape) return inferTensors;
    if (Buffer.isBuffer(value)) return inferBytes;
    if (hint && "item" in hint) return inferLists;
    return value instanceof Uint8Array && !hintedShape(value, hint) ? inferBytes : inferTensors;
  }
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? undefined : inferDates;
  if (value instanceof Map) return inferMaps;
  if (value instanceof ArrayBuffer) return inferBytes;
  if (value instanceof TypedValue) return inferTyped;
  return isRecord(value) ? inferStructs : undefined;
}

function fitsAsNumber(value: number | bigint, hint: ColumnType): boolean {
  if (hint.kind === "decimal") return toDecimal(value, hint) !== undefined;
  if (hint.kind === "timestamp") return typeof value === "bigint" && ticksToDate(value, hint.unit) === value;
  if (hint.kind === "date") return typeof value === "bigint" && dayToDate(value, hint.bits) === value;
  if (hint.kind !== "time" && hint.kind !== "duration") return false;
  return typeof value === "bigint" || Number.isSafeInteger(value);
}

function decimalFamily(value: string, hint: TypeOf<"decimal">): Infer {
  if (toDecimal(value, hint) !== undefined) return keepHint;
  return parseNumeral(value) ? inferDecimals : inferStrings;
}

const keepHint: Infer = (_values, hint) => hint!;
const inferBooleans: Infer = () => ({ kind: "bool" });
const inferStrings: Infer = (_values, hint) =>
  hint?.kind === "string" ? hint : { kind: "string", large: false };

const inferTyped: Infer = (values, _hint, where) =>
  values.reduce<ColumnType>(
    (type, value, row) => (value == null ? type : mergeAt(type, (value as TypedValue).type, where, row)),
    { kind: "null" },
  );

const inferDecimals: Infer = (values, hint, where) =>
  values.reduce<ColumnType>((type, value, row) => {
    if (value == null) return type;
    const { digits, scale } = parseNumeral(value as string)!;
    const precision = String(digits < 0n ? -digits : digits).length;
    return mergeAt(type, { kind: "decimal", precision, scale, bits: 32 }, where, row);
  }, hint!);

type NumberTyper = (value: number | bigint) => NumberName;

const typeOfNewNumber: NumberTyper = (value) =>
  typeof value === "number" ? "float64" : value < 2 ** 63 ? "int64" : "uint64";

function numberTyper(hinted: NumberName): NumberTyper {
  const range = INTEGER_RANGES[hinted];
  if (range) {
    const [low, high] = range;
    return (value) => {
      if (typeof value === "number" && !Number.isSafeInteger(value)) return "float64";
      return value >= low && value < high ? hinted : value < 2 ** 63 ? "int64" : "uint64";
    };
  }
  const limit = FLOAT_LIMITS[hinted] ?? Infinity;
  return (given) => {
    const value = typeof given === "bigint" ? narrowInteger(given) : given;
    const fits = typeof value === "number" && (Math.abs(value) < limit || !Number.isFinite(value));
    return fits ? hinted : typeOfNewNumber(value);
  };
}

const inferNumbers: Infer = (values, hint) => {
  const typeOf = hint?.kind === "number" ? numberTyper(hint.name) : typeOfNewNumber;
  let name: NumberName | undefined;
  for (let row = 0; row < values.length && name !== "float64"; row++) {
    if (values[row] == null) continue;
    const own = typeOf(values[row] as number | bigint);
    if (own !== name) name = name ? widenNumbers(name, own) : own;
  }
  return { kind: "number", name: name! };
};

const inferBytes: Infer = (values, hint) => {
  const fits = (size: number) =>
    values.every((value) => value == null || (value as Buffer).byteLength === size);
  const keeps = hint?.kind === "binary" || (hint?.kind === "fixed_binary" && fits(hint.size));
  return keeps ? hint : { kind: "binary", large: false };
};

const inferDates: Infer = (values, hint) => {
  const dates = values.filter((value) => value != null) as PreciseDate[];
  if (hint?.kind === "date" && dates.every((date) => date.getTime() % DAY_MS === 0 && !date.nanoseconds)) {
    return hint;
  }
  const base = hint?.kind === "timestamp" ? hint : ({ kind: "timestamp", unit: "ms", zone: "UTC" } as const);
  return { ...base, unit: dates.reduce((unit, date) => finerUnit(unit, unitOf(date)), base.unit) };
};

const inferLists: Infer = (values, hint, where) => {
  const { items, offsets } = flatten(values);
  let itemHint = hint && "item" in hint ? hint.item : undefined;
  if (hint?.kind === "tensor") itemHint = { kind: "number", name: hint.element };
  const item = withinLists(offsets, () => inferType(items, itemHint, inside(where, "[]")));
  const allHave = (size: number) =>
    values.every((value, row) => value == null || offsets[row + 1]! - offsets[row]! === size);
  if (hint?.kind === "fixed_list" && allHave(hint.size)) return { ...hint, item };
  return { kind: "list", item, large: hint?.kind === "list" && hint.large };
};

const inferStructs: Infer = (values, hint, where) => {
  const hints = new Map(hint?.kind === "struct" ? hint.members.map(({ name, type }) => [name, type]) : []);
  const members = [...valuesByKey(values, where)].map(([name, inner]) => ({
    name,
    type: inferType(inner, hints.get(name), inside(where, `.${name}`)),
  }));
  return { kind: "struct", members: inHintedOrder(members, [...hints.keys()]) };
};

/** JavaScript moves keys such as "2024" to the front of an object, so their order comes from the input. */
export function inHintedOrder<T extends { name: string }>(members: T[], hinted: string[]): T[] {
  if (!/^\d+$/.test(members[0]?.name ?? "")) return members;
  const ranks = new Map(hinted.map((name, rank) => [name, rank]));
  const rank = ({ name }: T) => ranks.get(name) ?? hinted.length;
  return members.toSorted((a, b) => rank(a) - rank(b));
}

const inferMaps: Infer = (values, hint, where) => {
  const maps = values as (Map<unknown, unknown> | null | undefined)[];
  const infer = (side: "key" | "value") => {
    const { items, offsets } = flatten(maps.map((map) => (side === "key" ? map?.keys() : map?.values())));
    const sideHint = hint?.kind === "map" ? hint[side] : undefined;
    return withinLists(offsets, () => inferType(items, sideHint, inside(where, `.${side}`)));
  };
  return { kind: "map", key: infer("key"), value: infer("value") };
};

/** `map` and `slice` drop a tensor's shape, so the shape of the input column is used. */
function hintedShape(value: NumericArray, hint: Hint): (number | null)[] | undefined {
  return hint?.kind === "tensor" && sizeOf(hint.shape) === value.length ? hint.shape : undefined;
}

const inferTensors: Infer = (values, hint, where) => {
  const hinted = hint?.kind === "tensor" ? hint : undefined;
  let type: ColumnType = { kind: "null" };
  values.forEach((value, row) => {
    if (!isTypedArray(value)) return;
    let shape = value.shape ?? hintedShape(value, hint) ?? [value.length];
    if (value.shape) checkShape(value, value.shape, where, row);
    if (hinted?.shape.length === shape.length)
      shape = shape.map((n, axis) => (hinted.shape[axis] === null ? null : n));
    let element = elementOf(value);
    // In a row, a float16 tensor is a Float32Array.
    if (hinted?.element === "float16" && isFloat(element) && element !== "float64") element = "float16";
    if (type.kind === "tensor" && type.element === element && sameShape(type.shape, shape)) return;
    type = mergeAt(type, { kind: "tensor", element, shape }, where, row);
  });
  return type;
};

function sameShape(a: (number | null)[], b: (number | null)[]): boolean {
  return a.length === b.length && a.every((length, axis) => length === b[axis]);
}

export function checkShape(values: NumericArray, shape: unknown, where: FieldPath, row: number): void {
  const lengths = Array.isArray(shape) ? (shape as number[]) : [];
  const valid = lengths.length > 0 && lengths.every((length) => Number.isInteger(length) && length >= 0);
  if (valid && sizeOf(lengths) === values.length) return;
  const problem = `has a tensor of ${values.length} elements with the shape ${describeValue(shape)}. Make them agree.`;
  throw invalidValue(where, row, problem);
}
