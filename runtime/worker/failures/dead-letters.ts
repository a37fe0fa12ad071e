import type { Table } from "apache-arrow";
import { rowsToTable, tableToRows, type TypeHints } from "../../data/convert/rows.ts";
import { toIpc } from "../../data/ipc/ipc.ts";
import { ValueError } from "../../data/types/errors.ts";
import type { Row } from "../../data/types/model.ts";
import type { SkippedRow } from "../../protocol/work.ts";
import { count, MiB } from "../../support/units.ts";

const LETTER_VERSION = 2;
/** A multiple of three, so that the pieces join up, and far below the longest string. */
const BASE64_PIECE_BYTES = 48 * MiB;

/** A row as its stage got it, or what a source could not make a row of. */
export type Content = { table: Table } | { row: Row; hints: TypeHints } | { text: string | undefined };

/** For people to read: bytes and tensors are described, since `arrow` has them. */
function readable(row: Row): string {
  function replace(this: Row, key: string, value: unknown): unknown {
    const original = this[key];
    if (ArrayBuffer.isView(original)) return `<${count(original.byteLength, "byte")}>`;
    if (typeof value === "bigint") return value.toString();
    return value instanceof Map || value instanceof Set ? [...value] : value;
  }
  try {
    return JSON.stringify(row, replace);
  } catch {
    return JSON.stringify(Object.keys(row));
  }
}

/** Fused stages can pass each other values that no column holds. */
function tableOrProblem(row: Row, hints: TypeHints): Table | string {
  try {
    return rowsToTable([row], hints);
  } catch (error) {
    if (error instanceof ValueError) return error.message;
    throw error;
  }
}

/** One line of a dead-letter file, in pieces. */
export function deadLetter(
  { stage, source, row, error, emitted }: SkippedRow,
  content: Content,
): Uint8Array[] {
  const head = { version: LETTER_VERSION, stage, source, row, error, emitted };
  const line = (fields: object) => [Buffer.from(`${JSON.stringify({ ...head, ...fields })}\n`)];
  if ("text" in content) return line({ data: content.text });
  const data = readable("row" in content ? content.row : tableToRows(content.table)[0]!);
  const table = "row" in content ? tableOrProblem(content.row, content.hints) : content.table;
  if (typeof table === "string") return line({ data, noArrow: table });
  const arrow = Buffer.concat(toIpc(table));
  const pieces = [Buffer.from(`${JSON.stringify({ ...head, data }).slice(0, -1)},"arrow":"`)];
  for (let at = 0; at < arrow.length; at += BASE64_PIECE_BYTES)
    pieces.push(Buffer.from(arrow.toString("base64", at, at + BASE64_PIECE_BYTES)));
  return [...pieces, Buffer.from('"}\n')];
}
