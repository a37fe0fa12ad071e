import { setImmediate } from "node:timers/promises";
import type { ReadStep } from "../../../protocol/plan.ts";
import type { Split } from "../../../protocol/work.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import { JobError } from "../../../support/errors.ts";
import { PackedList, type Sequence } from "../../../support/packed-list.ts";
import { MiB } from "../../../support/units.ts";
import type { Warning } from "../../../support/warnings.ts";
import { hiveColumns, hiveReader } from "../layout/hive.ts";
import { isCompressedName } from "../layout/pattern.ts";
import type { FilePart } from "../read/items.ts";
import { batchesOf, checkListBytes, listBytes } from "./counted.ts";
import { listFiles } from "./files.ts";
import { KnownFiles } from "./known-files.ts";
import { splitFiles, splitFilesInto, splitIds, weightOf } from "./sizing.ts";

const MAX_SPLIT_BYTES = 128 * MiB;
/** A listing that has not ended by this many objects is worth starting on. S3's pages are this long. */
const PAGE_OBJECTS = 1000;
const MAX_HELD_FILES = 5000;
const MAX_DIFFERENCES = 20;
const CUTTABLE = new Set(["text", "csv", "jsonl", "parquet", "arrow"]);

export interface ListOptions {
  codeDir: string;
  slots: number;
  partitionSize: number;
  /** The splits that an interrupted listing had given. */
  known: Sequence<Split>;
  signal?: AbortSignal;
  onWarnings?: (warnings: Warning[]) => void;
}

/** Yields a source's splits as its listing arrives. All splits of one file are in one yield. */
export async function* listSplits(step: ReadStep, options: ListOptions): AsyncGenerator<Split[]> {
  const { read } = step;
  if (read.module === undefined && read.format !== "range")
    return yield* read.splits ? listCountedSplits(step, read.splits, options) : listFileSplits(step, options);
  if (options.known.length > 0) return;
  if (read.module === undefined)
    return yield splitIds(read.count ?? 0, Math.max(1, options.slots), read.splits);
  const { listCustom } = await import("../../custom/source.ts");
  yield await listCustom(step, options.codeDir, options.signal);
}

function cutter({ read }: ReadStep): (file: ObjectInfo) => boolean {
  return ({ url }) => CUTTABLE.has(read.format ?? "") && !isCompressedName(url);
}

async function* listFileSplits(step: ReadStep, options: ListOptions): AsyncGenerator<Split[]> {
  const sizing = {
    slots: Math.max(1, options.slots),
    maxBytes: Math.min(MAX_SPLIT_BYTES, options.partitionSize),
    canCut: cutter(step),
  };
  const known = await KnownFiles.of(options.known);
  const typesOf = typer(step, options);
  const held: ObjectInfo[] = [];
  let total = 0;
  let scanned = 0;
  for await (const page of listFiles(step, options.signal)) {
    if (page.warnings) options.onWarnings?.(page.warnings);
    total += weightOf(page.files);
    scanned += page.scanned;
    for (const file of page.files) if (!known.has(file.url)) held.push(file);
    if (scanned < PAGE_OBJECTS || held.length === 0) continue;
    scanned = 0;
    // The end may come at any page, so some files are held back to make the small splits of the tail.
    const types = await typesOf(held);
    const ready = held.splice(0, Math.max(Math.ceil(held.length / 2), held.length - MAX_HELD_FILES));
    yield withTypes(splitFiles(ready, Math.max(weightOf(held), total / 2), total, sizing), types);
  }
  if (held.length > 0) yield withTypes(splitFiles(held, 0, total, sizing), await typesOf(held));
}

/** Under `read.splits`, the whole listing must be known before the first split. */
async function* listCountedSplits(
  step: ReadStep,
  total: number,
  options: ListOptions,
): AsyncGenerator<Split[]> {
  const wanted = Math.max(1, total - options.known.length);
  const { files, bytes } = await listNewFiles(step, options);
  if (files.length === 0) return;
  checkListBytes(step, bytes / wanted);
  const types = await typer(step, options)(files);
  // That and the next step each walk all the files, and executors must hear from the driver in between.
  await setImmediate();
  for (const batch of batchesOf(splitFilesInto(files, wanted, cutter(step), files.drain()))) {
    for (const split of batch) checkListBytes(step, listBytes(split.files));
    yield withTypes(batch, types);
  }
}

async function listNewFiles(step: ReadStep, options: ListOptions) {
  const known = await KnownFiles.of(options.known);
  const files = new PackedList<ObjectInfo>();
  let bytes = 0;
  for await (const page of listFiles(step, options.signal)) {
    if (page.warnings) options.onWarnings?.(page.warnings);
    const fresh = page.files.filter(({ url }) => !known.has(url));
    for (const file of fresh) files.push(file);
    bytes += listBytes(fresh);
  }
  return { files, bytes };
}

/** The first files settle the types that every split must share, since the rest are not listed yet. */
function typer(
  step: ReadStep,
  options: ListOptions,
): (seen: Sequence<ObjectInfo>) => Promise<FilePart | undefined> {
  const { format } = step.read;
  if (format === "files" || format === "binary") return async () => undefined;
  const valuesOf = hiveReader(step.read);
  function* hiveValues(files: Iterable<ObjectInfo>) {
    for (const { url } of files) yield valuesOf(url);
  }
  let { hive, sampled } = (options.known.at(0)?.part ?? {}) as FilePart;
  let isFirst = options.known.length === 0;
  return async (seen) => {
    if (!hive?.length) hive = hiveColumns(hiveValues(seen));
    if (isFirst && format === "csv" && seen.length > 1) {
      const { sampleTypes } = await import("../../formats/csv/sample.ts");
      sampled = await sampleTypes(step, seen, options.signal);
    }
    isFirst = false;
    if (hive.length === 0 && !sampled) return undefined;
    return { ...(hive.length > 0 && { hive }), ...(sampled && { sampled }) };
  };
}

function withTypes(splits: Split[], types: FilePart | undefined): Split[] {
  if (!types) return splits;
  return splits.map(({ files, part }) => ({ files, part: { ...(part as FilePart), ...types } }));
}

/** How a source's files differ from the journal's, in at most a few sentences. New files count only after a `complete` listing. */
export async function changedInputs(
  step: ReadStep,
  known: Sequence<Split>,
  complete: boolean,
): Promise<string[]> {
  if (step.read.module !== undefined || step.read.format === "range") return [];
  if (known.length === 0 && !complete) return [];
  const files = await KnownFiles.of(known);
  const differences: string[] = [];
  let more = 0;
  const note = (difference: string) =>
    differences.length < MAX_DIFFERENCES ? differences.push(difference) : more++;
  try {
    for await (const page of listFiles(step)) {
      for (const file of page.files) {
        const state = files.see(file);
        if (state === "new" && complete) note(`${file.url} is new`);
        if (state === "changed") note(`${file.url} has changed`);
      }
    }
  } catch (error) {
    if (error instanceof JobError && error.reason === "NoInputFiles") return [error.message];
    throw error;
  }
  await files.forEachUnseen((url) => note(`${url} is gone`));
  return more > 0 ? [...differences, `and ${more} more`] : differences;
}
