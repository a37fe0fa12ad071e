import { type ColumnType, parseType } from "../../../data/types/column-type.ts";
import { settleColumns } from "../../../data/types/merge.ts";
import type { Columns } from "../../../data/types/model.ts";
import type { Compaction } from "../../../protocol/work.ts";
import { Scanner } from "../../formats/csv/scan.ts";
import { csvLine, csvStyle, quotesLoneNull } from "../../formats/csv/write.ts";
import type { Input } from "../input.ts";
import { type FileSink, storedColumns } from "../layout/paths.ts";
import type { SeriesContext } from "../write/file-series.ts";
import { isStale } from "../write/plan-compactions.ts";
import { decompress } from "./decompress.ts";
import { csvHeader, storeText } from "./encode.ts";
import { parseVerbatim, stringify } from "./json.ts";
import { blocksOf, splitLines } from "./lines.ts";

/** Joins staged CSV or JSONL files. Values stay as they were spelt; a file with fewer columns gains nulls. */
export async function mergeText(
  context: SeriesContext,
  rewrite: Compaction,
  inputs: AsyncIterable<Input>,
): Promise<void> {
  const { write, staging } = context;
  const columns = settleColumns(storedColumns(write, rewrite.schema));
  const upload = staging.begin();
  if (write.format === "csv") await upload.push(storeText(write, csvHeader(write, columns)));
  let index = 0;
  for await (const input of inputs) {
    const file = rewrite.files[index++]!;
    const own = storedColumns(write, file.schema);
    let pieces: AsyncIterable<Uint8Array>;
    if (!isStale(write, file, rewrite.schema)) {
      pieces = input.chunks(write.format === "csv" ? storeText(write, csvHeader(write, own))[0]!.length : 0);
    } else {
      const bytes = write.compression === "gzip" ? decompress(input.chunks(), "gzip") : input.chunks();
      pieces =
        write.format === "csv" ? widenCsv(write, bytes, own, columns) : widenJson(write, bytes, columns);
    }
    for await (const piece of pieces) await upload.push([piece]);
  }
  const { folder } = rewrite.files[0]!;
  const rows = rewrite.files.reduce((sum, file) => sum + file.rows, 0);
  await staging.end(upload, { rows, schema: rewrite.schema, ...(folder && { folder }) });
}

async function* widenCsv(write: FileSink, bytes: AsyncIterable<Buffer>, own: Columns, columns: Columns) {
  const style = csvStyle(write, columns);
  const positions = columns.map(({ name }) => own.findIndex((column) => column.name === name));
  const scanner = new Scanner({
    delimiter: style.delimiter,
    quoting: true,
    skipSpace: false,
    keepsBlank: own.length === 1,
  });
  let isHeader = true;
  for await (const block of blocksOf(bytes, Infinity)) {
    scanner.append(block.text);
    let text = "";
    while (scanner.next(false) === "record") {
      const { fields } = scanner;
      if (own.length === 1 && fields[0] === "" && quotesLoneNull(own[0]!.type)) fields[0] = null;
      if (!isHeader)
        text += csvLine(
          positions.map((at) => fields[at] ?? null),
          style,
        );
      isHeader = false;
    }
    yield* storeText(write, text);
  }
}

async function* widenJson(write: FileSink, bytes: AsyncIterable<Buffer>, columns: Columns) {
  const row: ColumnType = {
    kind: "struct",
    members: columns.map(({ name, type }) => ({ name, type: parseType(type) })),
  };
  for await (const block of blocksOf(bytes, Infinity)) {
    yield* storeText(
      write,
      splitLines(block)
        .map((line) => `${stringify(widen(parseVerbatim(line), row))}\n`)
        .join(""),
    );
  }
}

function widen(value: unknown, type: ColumnType): unknown {
  if (typeof value !== "object" || value === null) return value;
  if ("item" in type) return (value as unknown[]).map((item) => widen(item, type.item));
  const entries = new Map(Object.entries(value));
  if (type.kind === "map")
    return Object.fromEntries([...entries].map(([key, item]) => [key, widen(item, type.value)]));
  if (type.kind !== "struct") return value;
  return Object.fromEntries(
    type.members.map(({ name, type }) => [name, widen(entries.get(name) ?? null, type)]),
  );
}
