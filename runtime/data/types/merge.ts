import { JobError } from "../../support/errors.ts";
import {
  byteWidth,
  type ColumnType,
  DECIMAL_DIGITS,
  formatType,
  isFloat,
  type Member,
  type NumberName,
  parseType,
  TIME_UNITS,
  type TimeUnit,
  type TypeOf,
} from "./column-type.ts";
import { describeConflict, type FieldPath, fieldPath, inside } from "./errors.ts";
import type { Columns } from "./model.ts";

export function sameColumns(a: Columns, b: Columns): boolean {
  return (
    a.length === b.length && a.every(({ name, type }, at) => name === b[at]!.name && type === b[at]!.type)
  );
}

/**
 * The columns that hold the rows of both sides: those of `a`, then the new ones of `b`. The types do not
 * depend on the order or grouping of merges, so they do not depend on where partitions were cut.
 */
export function mergeColumns(a: Columns, b: Columns, stage: string): Columns {
  if (sameColumns(a, b)) return a;
  const types = new Map(a.map(({ name, type }) => [name, type]));
  for (const { name, type } of b) {
    const known = types.get(name) ?? type;
    const merge = () => formatType(mergeTypes(parseType(known), parseType(type), fieldPath(stage, name)));
    types.set(name, known === type ? type : merge());
  }
  return [...types].map(([name, type]) => ({ name, type }));
}

/** The columns as they are stored, once no more rows will come: `null<int32>` becomes `int32`. */
export function finalColumns(columns: Columns): Columns {
  return columns.map(({ name, type }) => ({
    name,
    type: type.includes("null<") ? formatType(finalType(parseType(type))) : type,
  }));
}

export function finalType(type: ColumnType): ColumnType {
  switch (type.kind) {
    case "null":
      return type.fallback ? { ...finalType(type.fallback), required: type.required } : type;
    case "list":
    case "fixed_list":
      return { ...type, item: finalType(type.item) };
    case "struct":
      return { ...type, members: type.members.map(({ name, type }) => ({ name, type: finalType(type) })) };
    case "map":
      return { ...type, key: finalType(type.key), value: finalType(type.value) };
    default:
      return type;
  }
}

export function mergeTypes(a: ColumnType, b: ColumnType, where: FieldPath): ColumnType {
  const merged = widen(a, b, where);
  if (!merged) throw new JobError("SchemaConflict", describeConflict(where, a, b));
  return { ...merged, required: a.required && b.required };
}

function widen(a: ColumnType, b: ColumnType, where: FieldPath): ColumnType | undefined {
  if (a.kind === "null" && b.kind === "null") return widenNulls(a, b);
  if (a.kind === "null" || b.kind === "null") return a.kind === "null" ? b : a;
  if (a.kind === "dictionary" && b.kind === "dictionary") {
    return { ...a, value: mergeTypes(a.value, b.value, where) };
  }
  if (a.kind === "dictionary") return widen(a.value, b, where);
  if (b.kind === "dictionary") return widen(a, b.value, where);
  return widenNested(a, b, where) ?? widenScalars(a, b) ?? widenScalars(b, a);
}

function widenNulls(a: TypeOf<"null">, b: TypeOf<"null">): ColumnType {
  if (!a.fallback || !b.fallback) return a.fallback ? a : b;
  // No value depends on the choice, which only has to be the same in any order.
  return formatType(a.fallback) <= formatType(b.fallback) ? a : b;
}

function widenNested(a: ColumnType, b: ColumnType, where: FieldPath): ColumnType | undefined {
  if ("item" in a && "item" in b) {
    const item = mergeTypes(a.item, b.item, inside(where, "[]"));
    if (a.kind === "fixed_list" && b.kind === "fixed_list" && a.size === b.size) return { ...a, item };
    return { kind: "list", item, large: isLarge(a) || isLarge(b) };
  }
  if (a.kind === "struct" && b.kind === "struct") {
    return { kind: "struct", members: mergeMembers(a.members, b.members, where) };
  }
  if (a.kind === "map" && b.kind === "map") {
    const key = mergeTypes(a.key, b.key, inside(where, ".key"));
    return { kind: "map", key, value: mergeTypes(a.value, b.value, inside(where, ".value")) };
  }
  if (a.kind === "tensor" && b.kind === "tensor" && a.shape.length === b.shape.length) {
    const shape = a.shape.map((length, axis) => (length === b.shape[axis] ? length : null));
    return { kind: "tensor", element: widenNumbers(a.element, b.element), shape };
  }
  return undefined;
}

function mergeMembers(a: Member[], b: Member[], where: FieldPath): Member[] {
  const [left, right] = [a, b].map((members) => new Map(members.map(({ name, type }) => [name, type])));
  const missing: ColumnType = { kind: "null" };
  return [...new Set([...left!.keys(), ...right!.keys()])].map((name) => ({
    name,
    type: mergeTypes(left!.get(name) ?? missing, right!.get(name) ?? missing, inside(where, `.${name}`)),
  }));
}

function isLarge(type: ColumnType): boolean {
  return "large" in type && type.large;
}

/** Tries `a` as the wider kind. The caller tries both orders. */
function widenScalars(a: ColumnType, b: ColumnType): ColumnType | undefined {
  switch (a.kind) {
    case "bool":
      return b.kind === "bool" ? a : undefined;
    case "number":
      if (b.kind === "decimal") return { ...a, name: "float64" };
      return b.kind === "number" ? { ...a, name: widenNumbers(a.name, b.name) } : undefined;
    case "decimal":
      return b.kind === "decimal" ? widenDecimals(a, b) : undefined;
    case "string":
      return b.kind === "string" ? { ...a, large: a.large || b.large } : undefined;
    default:
      return widenBytes(a, b) ?? widenTimes(a, b);
  }
}

function widenBytes(a: ColumnType, b: ColumnType): ColumnType | undefined {
  if (![a, b].every(({ kind }) => kind === "binary" || kind === "fixed_binary")) return undefined;
  const sameSize = "size" in a && "size" in b && a.size === b.size;
  return sameSize ? a : { kind: "binary", large: isLarge(a) || isLarge(b) };
}

function widenTimes(a: ColumnType, b: ColumnType): ColumnType | undefined {
  if (a.kind === "date" && b.kind === "date") return a.bits > b.bits ? a : b;
  if (a.kind === "timestamp" && b.kind === "date") return a;
  if (a.kind === "timestamp" && b.kind === "timestamp") {
    // Times with a zone are instants, whichever it is. Those without one are readings of an unknown clock.
    if (!a.zone !== !b.zone) return undefined;
    return { ...a, unit: finerUnit(a.unit, b.unit), zone: a.zone === b.zone ? a.zone : "UTC" };
  }
  return a.kind === b.kind && "unit" in a && "unit" in b && a.unit === b.unit ? a : undefined;
}

export function finerUnit(a: TimeUnit, b: TimeUnit): TimeUnit {
  return TIME_UNITS.indexOf(a) > TIME_UNITS.indexOf(b) ? a : b;
}

/** Where no type holds all of both, such as int64 with float64, each value is checked as it is converted. */
export function widenNumbers(a: NumberName, b: NumberName): NumberName {
  if (isFloat(a) !== isFloat(b)) return "float64";
  if (a[0] === b[0]) return byteWidth(a) > byteWidth(b) ? a : b;
  const signedBytes = (name: NumberName) => byteWidth(name) * (name.startsWith("u") ? 2 : 1);
  return `int${8 * Math.min(8, Math.max(signedBytes(a), signedBytes(b)))}` as NumberName;
}

function widenDecimals(a: TypeOf<"decimal">, b: TypeOf<"decimal">): ColumnType | undefined {
  const scale = Math.max(a.scale, b.scale);
  const precision = Math.max(a.precision - a.scale, b.precision - b.scale) + scale;
  const bits = ([32, 64, 128, 256] as const).find(
    (width) => width >= a.bits && width >= b.bits && DECIMAL_DIGITS[width] >= precision,
  );
  return bits && { kind: "decimal", precision, scale, bits };
}
