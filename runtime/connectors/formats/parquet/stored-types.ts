import type { Table } from "apache-arrow";
import { columnsOf } from "../../../data/types/arrow-schema.ts";
import { type ColumnType, formatType, parseType } from "../../../data/types/column-type.ts";
import { retype } from "../../files/read/retype.ts";

/** Parquet has no struct without members, yet `{}` is common in JSON. This member stands in, and is dropped on reading. */
const NO_MEMBERS: ColumnType = { kind: "struct", members: [{ name: "_empty", type: { kind: "null" } }] };
const AFFECTED = /date64|<s\b|struct<(_empty:null)?>/;

type Change = (type: ColumnType) => ColumnType;

function deep(type: ColumnType, change: Change): ColumnType {
  if ("item" in type) return { ...type, item: deep(type.item, change) };
  if (type.kind === "map") return { ...type, key: deep(type.key, change), value: deep(type.value, change) };
  const inner = type.kind === "struct" && {
    members: type.members.map((one) => ({ ...one, type: deep(one.type, change) })),
  };
  return change({ ...type, ...inner });
}

function changed(table: Table, change: Change, top: Change = (type) => type): Table {
  const before = columnsOf(table);
  if (!before.some(({ type }) => AFFECTED.test(type))) return table;
  return retype(
    table,
    before.map(({ name, type }) => ({ name, type: formatType(top(deep(parseType(type), change))) })),
  );
}

/** Parquet counts neither seconds nor dates in milliseconds. Left alone, they would be stored as plain integers. */
export function toStored(table: Table): Table {
  const change: Change = (type) => {
    if (type.kind === "struct" && type.members.length === 0) return { ...type, ...NO_MEMBERS };
    if (type.kind === "timestamp" && type.unit === "s") return { ...type, unit: "ms" };
    return type.kind === "date" ? { ...type, bits: 32 } : type;
  };
  return changed(table, change, (type) =>
    type.kind === "time" && type.unit === "s" ? { ...type, unit: "ms" } : type,
  );
}

/** The types that pyarrow gives for the same file. */
export function fromStored(table: Table): Table {
  return changed(table, (type) => {
    if (type.kind === "date") return { ...type, bits: 32 };
    return formatType({ ...type, required: false }) === formatType(NO_MEMBERS)
      ? { ...type, members: [] }
      : type;
  });
}
