import { gzipSync } from "node:zlib";
import type { Table } from "apache-arrow";
import { columnValues } from "../../../data/convert/rows.ts";
import { parseType } from "../../../data/types/column-type.ts";
import { settleColumns } from "../../../data/types/merge.ts";
import type { Columns } from "../../../data/types/model.ts";
import { csvLine, csvStyle, guardFormula } from "../../formats/csv/write.ts";
import type { FileEncoder } from "../format.ts";
import type { FileSink } from "../layout/paths.ts";
import { jsonOf, plainText } from "./values.ts";

/** Level 6, the default, takes three times as long to save a tenth more. */
const GZIP = { level: 3 };

/** Text as it is stored. Each piece of a gzip file is a member of its own, which every reader joins. */
export function storeText(write: FileSink, text: string): Uint8Array[] {
  return [write.compression === "gzip" ? gzipSync(text, GZIP) : Buffer.from(text)];
}

export function textEncoder(write: FileSink, given: Columns): FileEncoder {
  const columns = settleColumns(given);
  const lines = write.format === "csv" ? csvLines(write, columns) : jsonLines(columns);
  return {
    start: () => storeText(write, write.format === "csv" ? csvHeader(write, columns) : ""),
    add: (table) => storeText(write, lines(table)),
    end: () => [],
  };
}

function jsonLines(columns: Columns): (table: Table) => string {
  const spells = columns.map(({ type }) => jsonOf(parseType(type)));
  const keys = columns.map(({ name }, index) => `${index > 0 ? "," : ""}${JSON.stringify(name)}:`);
  return (table) => {
    const values = columns.map(({ name }) => columnValues(table, name));
    const rows = table.numRows;
    let text = "";
    for (let row = 0; row < rows; row++) {
      text += "{";
      for (let at = 0; at < keys.length; at++) text += keys[at]! + spells[at]!(values[at]![row]);
      text += "}\n";
    }
    return text;
  };
}

export function csvHeader(write: FileSink, columns: Columns): string {
  if (columns.length === 0) return "";
  const names = columns.map(({ name }) => (write.escapeFormulas ? guardFormula(name) : name));
  return csvLine(names, csvStyle(write, columns));
}

function csvLines(write: FileSink, columns: Columns): (table: Table) => string {
  const style = csvStyle(write, columns);
  const spells = columns.map(({ type }) => {
    const spell = plainText(type);
    const isGuarded = write.escapeFormulas && /^(dictionary<)?(large_)?string/.test(type);
    return isGuarded ? (value: unknown) => guardFormula(spell(value)) : spell;
  });
  return (table) => {
    const values = columns.map(({ name }) => columnValues(table, name));
    const fields: (string | null)[] = [];
    const rows = table.numRows;
    let text = "";
    for (let row = 0; row < rows; row++) {
      for (let at = 0; at < spells.length; at++) {
        const value = values[at]![row];
        fields[at] = value === null ? null : spells[at]!(value);
      }
      text += csvLine(fields, style);
    }
    return text;
  };
}
