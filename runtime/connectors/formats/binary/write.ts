import type { Table } from "apache-arrow";
import { columnValues } from "../../../data/convert/rows.ts";
import { JobError, truncate } from "../../../support/errors.ts";
import { duplicateName, fileNameFor } from "../../files/layout/file-names.ts";
import type { FileSinkSpec } from "../../files/layout/paths.ts";
import type { Staging } from "../../files/staging.ts";
import { foldersOf } from "../../files/write/partition.ts";
import type { SinkWriter } from "../../sink.ts";

/** Writes a file for each row. It is staged under a number, and gets the row's name only at the commit. */
export function binaryWriter(stage: string, write: FileSinkSpec, staging: Staging): SinkWriter {
  const taken = new Set<string>();
  return {
    async write(table) {
      if (table.numRows === 0) return;
      const contents = contentsOf(table, stage, write);
      const names = namesOf(table, stage, write);
      const folders = write.partitionBy && foldersOf(table, write.partitionBy, stage);
      for (const [row, content] of contents.entries()) {
        const [name, folder] = [names?.[row], folders?.[row]];
        if (name !== undefined && taken.has(`${folder}/${name}`)) throw duplicateName(write.path, name);
        taken.add(`${folder}/${name}`);
        const upload = staging.begin();
        await upload.push([content]);
        await staging.end(upload, { rows: 1, schema: [], ...(name && { name }), ...(folder && { folder }) });
      }
    },
    finish: () => staging.finish(),
    abort: () => staging.abort(),
  };
}

function valuesOf(table: Table, stage: string, option: string, column: string): unknown[] {
  const present = table.schema.fields.map(({ name }) => name);
  if (present.includes(column)) return columnValues(table, column);
  throw new JobError(
    "ColumnNotFound",
    `Stage "${stage}" needs a column "${column}", but its rows have ${present.join(", ")}. Set write.${option} to one of them.`,
  );
}

function contentsOf(table: Table, stage: string, { bytesColumn = "bytes" }: FileSinkSpec): Uint8Array[] {
  return valuesOf(table, stage, "bytesColumn", bytesColumn).map((value) => {
    if (typeof value === "string") return Buffer.from(value);
    if (value instanceof Uint8Array) return value;
    throw new JobError(
      "InvalidValue",
      `Stage "${stage}" writes the column "${bytesColumn}" as files, but a row has ${value === null ? "null" : "neither bytes nor text"} there. ` +
        "Filter such rows out, or set write.bytesColumn.",
    );
  });
}

function namesOf(table: Table, stage: string, { nameColumn, extension }: FileSinkSpec): string[] | undefined {
  if (nameColumn === undefined && !table.getChild("path")) return undefined;
  const column = nameColumn ?? "path";
  return valuesOf(table, stage, "nameColumn", column).map((value) => {
    const isText = typeof value === "string" || typeof value === "number" || typeof value === "bigint";
    const result = isText ? fileNameFor(String(value), extension) : { problem: "it is not text or a number" };
    if ("name" in result) return result.name;
    const shown = isText ? JSON.stringify(truncate(String(value), 200)) : "a value";
    throw new JobError(
      "InvalidFileName",
      `Stage "${stage}" cannot name a file after ${shown} in the column "${column}": ${result.problem}. ` +
        "Give the row a relative path, or set write.nameColumn.",
    );
  });
}
