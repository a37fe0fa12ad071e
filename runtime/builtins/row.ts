import type { Row } from "../data/types/model.ts";
import { asBuffer } from "../storage/bytes.ts";
import { countWarning } from "../support/warnings.ts";

/** The arguments of a built-in that turns one column into another. */
export interface ColumnArgs {
  column: string;
  output: string;
  keepInput?: boolean;
}

export function missingColumn(name: string, present: string[], argument = "column"): Error {
  return new Error(
    `There is no column "${name}". The columns are ${listNames(present)}. Name the right one in with.${argument}.`,
  );
}

export function listNames(names: readonly string[]): string {
  return names.length === 0 ? "none" : names.map((name) => JSON.stringify(name)).join(", ");
}

export function wrongValue(column: string, value: unknown, expected: string): Error {
  return new Error(`Column "${column}" must hold ${expected}, but here it holds ${kindOf(value)}.`);
}

function kindOf(value: unknown): string {
  if (value == null) return "null";
  if (Array.isArray(value)) return "a list";
  if (!ArrayBuffer.isView(value)) return typeof value === "object" ? "a struct" : `a ${typeof value}`;
  if ("shape" in value) return `a ${value.constructor.name} of shape ${JSON.stringify(value.shape)}`;
  return value instanceof Uint8Array ? "bytes" : `a ${value.constructor.name}`;
}

export function valueIn(row: Row, column: string): unknown {
  if (!Object.hasOwn(row, column)) throw missingColumn(column, Object.keys(row));
  return row[column];
}

/** Hugging Face's data sets hold each image or recording as a struct of `bytes` and `path`. */
export function fileIn(row: Row, column: string): unknown {
  const value = valueIn(row, column);
  const inner = (value as { bytes?: unknown } | null)?.bytes;
  return inner instanceof Uint8Array ? inner : value;
}

export function bytesIn(row: Row, column: string): Buffer {
  const value = fileIn(row, column);
  if (!(value instanceof Uint8Array)) throw wrongValue(column, value, "bytes");
  return asBuffer(value);
}

/** A new row with `value` as the output column. Spreading defines properties, so `__proto__` is just a name. */
export function replaceColumn(row: Row, { column, output, keepInput }: ColumnArgs, value: unknown): Row {
  if (keepInput || column === output) return { ...row, [output]: value };
  const { [column]: _read, ...rest } = row;
  return { ...rest, [output]: value };
}

/** Counts a row that has a column of its own under a name that the built-in always writes. */
export function countReplaced(row: Row, columns: readonly string[], stage: string): void {
  for (const column of columns) {
    if (!Object.hasOwn(row, column)) continue;
    const message = `with a column "${column}" already, which this stage replaces. To keep it, rename it first.`;
    countWarning({ stage, count: 1, unit: "row", message });
  }
}
