import type { Columns } from "../../../data/types/model.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import { MiB } from "../../../support/units.ts";
import type { FileFormat } from "../../files/format.ts";
import { type Access, openAhead } from "../../files/input.ts";
import type { SourceItem } from "../../source.ts";

const FILES: Columns = [
  { name: "path", type: "string" },
  { name: "size", type: "int64" },
];
const BINARY: Columns = [
  { name: "path", type: "string" },
  { name: "bytes", type: "binary" },
];
const ITEM_FILES = 256;

/** A row for each file, with its content. */
export const binary = {
  read: { readFiles: readBinary },
  write: { writeFiles: async (...args) => (await import("./write.ts")).binaryWriter(...args) },
} satisfies FileFormat;

/** A row for each file, none of which is loaded. */
export const files = { read: { readFiles: readFileNames } } satisfies FileFormat;

function itemOf(rows: { path: string }[], columns: Columns): SourceItem {
  return { kind: "rows", rows, columns, runs: rows.map(({ path }) => ({ source: path, row: 1, count: 1 })) };
}

async function* readFileNames(files: ObjectInfo[]): AsyncGenerator<SourceItem> {
  for (let at = 0; at < files.length; at += ITEM_FILES) {
    const rows = files.slice(at, at + ITEM_FILES).map(({ url, size }) => ({ path: url, size }));
    yield itemOf(rows, FILES);
  }
}

/** Items are small, so that the next requests start while this one's rows are worked on. */
async function* readBinary(files: ObjectInfo[], access: Access): AsyncGenerator<SourceItem> {
  let rows: { path: string; bytes: Buffer }[] = [];
  let bytes = 0;
  for await (const input of openAhead(files, access, (file) => file.load())) {
    rows.push({ path: input.url, bytes: await input.read(0, input.size) });
    bytes += input.size;
    if (bytes < MiB && rows.length < 16) continue;
    yield itemOf(rows, BINARY);
    rows = [];
    bytes = 0;
  }
  if (rows.length > 0) yield itemOf(rows, BINARY);
}
