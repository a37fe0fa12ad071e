import { setMaxListeners } from "node:events";
import { RepeatedName } from "../data/types/errors.ts";
import type { ReadStep } from "../protocol/plan.ts";
import type { Context } from "../protocol/stage-function.ts";
import type { Split } from "../protocol/work.ts";
import { isRemote } from "../storage/registry.ts";
import { KiB, MiB } from "../support/units.ts";
import { countWarning } from "../support/warnings.ts";
import { type Access, type Input, openAhead } from "./files/input.ts";
import { hiveReader } from "./files/layout/hive.ts";
import type { IdRange } from "./files/list/sizing.ts";
import { constantsOf, shapeItem } from "./files/read/file-columns.ts";
import { badItem, DamagedFile, type FilePart, type FileReader } from "./files/read/items.ts";
import { readBinary, readFileNames } from "./formats/binary/read.ts";
import { readRange } from "./formats/range/index.ts";
import type { SourceItem } from "./source.ts";

export interface ReadOptions {
  codeDir: string;
  signal?: AbortSignal;
  /** Told of source bytes as they are fetched. */
  onBytes?: (bytes: number) => void;
  /** The stage's context, for a custom source. */
  context?: Context;
}

const READERS: Record<string, () => Promise<FileReader>> = {
  text: async () => (await import("./formats/text/read.ts")).readText,
  jsonl: async () => (await import("./formats/json/read.ts")).readJsonLines,
  json: async () => (await import("./formats/json/read.ts")).readJson,
  csv: async () => (await import("./formats/csv/read.ts")).readCsv,
  parquet: async () => (await import("./formats/parquet/read.ts")).readParquet,
  arrow: async () => (await import("./formats/arrow/read.ts")).readArrow,
};

/** The rows of one split. The same split gives the same items, whatever the timing. */
export async function* readSplit(
  step: ReadStep,
  split: Split,
  options: ReadOptions,
): AsyncGenerator<SourceItem> {
  // Requests that ran ahead are dropped when the consumer stops early.
  const ahead = new AbortController();
  const stop = () => ahead.abort(options.signal?.reason);
  options.signal?.throwIfAborted();
  options.signal?.addEventListener("abort", stop);
  setMaxListeners(0, ahead.signal);
  try {
    const items = itemsOf(step, split, { ...options, signal: ahead.signal });
    if (Object.keys(step.schema).length === 0) return yield* items;
    const { applyDeclared } = await import("./declared.ts");
    for await (const item of items) yield* item.kind === "rows" ? applyDeclared(item, step) : [item];
  } finally {
    options.signal?.removeEventListener("abort", stop);
    ahead.abort();
  }
}

async function* itemsOf(step: ReadStep, split: Split, options: ReadOptions): AsyncGenerator<SourceItem> {
  const { format, secretName } = step.read;
  const access = { secretName, signal: options.signal, onBytes: options.onBytes };
  if (format === undefined) yield* (await import("./custom/source.ts")).readCustom(step, split, options);
  else if (format === "range") yield* readRange(step.name, split.part as IdRange);
  else if (format === "files") yield* readFileNames(split.files);
  else if (format === "binary") yield* readBinary(split.files, access);
  else yield* readFiles(await READERS[format]!(), step, split, access);
}

async function* readFiles(read: FileReader, step: ReadStep, split: Split, access: Access) {
  const part = (split.part ?? {}) as FilePart;
  const hiveOf = hiveReader(step.read);
  const needsAll = !part.range && !(step.read.format === "parquet" && step.read.columns);
  const opened = openAhead(split.files, access, async (input) => {
    const isSmall = input.size <= (needsAll ? 4 * MiB : 256 * KiB);
    if (isSmall) await input.load();
    const items = readUntilDamage(read, input, step, part);
    // A file that takes several requests in turn begins them while earlier files are still being read.
    return { url: input.url, items, first: !isSmall && isRemote(input.url) ? await items.next() : undefined };
  });
  for await (const { url, items, first } of opened) {
    const constants = constantsOf(step, url, hiveOf(url), part);
    try {
      if (first?.value) yield await shapeItem(first.value, step, url, constants);
      for await (const item of items) if (item) yield await shapeItem(item, step, url, constants);
    } finally {
      await items.return();
    }
  }
}

async function* readUntilDamage(read: FileReader, input: Input, step: ReadStep, part: FilePart) {
  const { format } = step.read;
  if (input.size === 0 && (format === "parquet" || format === "arrow")) {
    const message = `of 0 bytes read as no rows, although even an empty ${format} file has more. Its writer may have failed.`;
    countWarning({ stage: step.name, count: 1, unit: "file", message, examples: [input.url] });
  }
  let row = 1;
  try {
    for await (const item of read(input, step, part)) {
      const last = item?.kind === "bad" ? { ...item.at, count: 1 } : item?.runs.at(-1);
      if (last) row = last.row + last.count;
      yield item;
    }
  } catch (error) {
    const isRepeated = error instanceof RepeatedName;
    if (!isRepeated && !(error instanceof DamagedFile)) throw error;
    // Every range of a file meets the same damage at its head or foot, and one report is enough.
    if (isRepeated || !part.range?.start) yield badItem({ source: input.url }, row, error.message);
  }
}
