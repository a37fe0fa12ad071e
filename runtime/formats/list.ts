import type { ReadStep } from "../plan/plan.ts";
import type { Split } from "../protocol/work.ts";
import type { ObjectInfo } from "../storage/storage.ts";
import { JobError } from "../support/errors.ts";
import type { Sequence } from "../support/packed-list.ts";
import { MiB } from "../support/units.ts";
import { hiveColumns, hiveReader } from "./hive.ts";
import { listFiles } from "./listing/files.ts";
import { isCompressedName } from "./listing/pattern.ts";
import { splitFiles, splitFilesInto, splitIds, weightOf } from "./listing/sizing.ts";
import type { FilePart } from "./source/items.ts";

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
}

/** Yields a source's splits as its listing arrives. All splits of one file are in one yield. */
export async function* listSplits(step: ReadStep, options: ListOptions): AsyncGenerator<Split[]> {
  const { read } = step;
  if (read.module === undefined && read.format !== "range") return yield* listFileSplits(step, options);
  if (options.known.length > 0) return;
  if (read.module === undefined)
    return yield splitIds(read.count ?? 0, Math.max(1, options.slots), read.splits);
  const { listCustom } = await import("./custom/source.ts");
  yield await listCustom(step, options.codeDir, options.signal);
}

async function* listFileSplits(step: ReadStep, options: ListOptions): AsyncGenerator<Split[]> {
  const { read } = step;
  const sizing = {
    slots: Math.max(1, options.slots),
    maxBytes: Math.min(MAX_SPLIT_BYTES, options.partitionSize),
    canCut: ({ url }: ObjectInfo) => CUTTABLE.has(read.format ?? "") && !isCompressedName(url),
  };
  const known = new Set([...options.known].flatMap(({ files }) => files.map(({ url }) => url)));
  const withTypes = typer(step, options);
  const held: ObjectInfo[] = [];
  let total = 0;
  let scanned = 0;
  for await (const page of listFiles(step, options.signal)) {
    total += weightOf(page.files);
    scanned += page.scanned;
    for (const file of page.files) if (!known.has(file.url)) held.push(file);
    if (read.splits || scanned < PAGE_OBJECTS || held.length === 0) continue;
    scanned = 0;
    // The end may come at any page, so some files are held back to make the small splits of the tail.
    const seen = [...held];
    const ready = held.splice(0, Math.max(Math.ceil(held.length / 2), held.length - MAX_HELD_FILES));
    yield await withTypes(splitFiles(ready, Math.max(weightOf(held), total / 2), total, sizing), seen);
  }
  if (held.length === 0) return;
  const { splits } = read;
  yield await withTypes(
    splits ? splitFilesInto(held, splits, sizing.canCut) : splitFiles(held, 0, total, sizing),
    held,
  );
}

/** The first files settle the types that every split must share, since the rest are not listed yet. */
function typer(
  step: ReadStep,
  options: ListOptions,
): (splits: Split[], seen: ObjectInfo[]) => Promise<Split[]> {
  const { format } = step.read;
  if (format === "files" || format === "binary") return async (splits) => splits;
  const valuesOf = hiveReader(step.read);
  let { hive, sampled } = (options.known.at(0)?.part ?? {}) as FilePart;
  let isFirst = options.known.length === 0;
  return async (splits, seen) => {
    if (!hive?.length) hive = hiveColumns(seen.map(({ url }) => valuesOf(url)));
    if (isFirst && format === "csv" && seen.length > 1) {
      const { sampleTypes } = await import("./csv/sample.ts");
      sampled = await sampleTypes(step, seen, options.signal);
    }
    isFirst = false;
    if (hive.length === 0 && !sampled) return splits;
    const shared: FilePart = { ...(hive.length > 0 && { hive }), ...(sampled && { sampled }) };
    return splits.map(({ files, part }) => ({ files, part: { ...(part as FilePart), ...shared } }));
  };
}

/** How a source's files differ from the journal's, in at most a few sentences. New files count only after a `complete` listing. */
export async function changedInputs(
  step: ReadStep,
  known: Sequence<Split>,
  complete: boolean,
): Promise<string[]> {
  if (step.read.module !== undefined || step.read.format === "range") return [];
  if (known.length === 0 && !complete) return [];
  const versions = new Map(
    [...known].flatMap(({ files }) => files.map(({ url, version }) => [url, version])),
  );
  const differences: string[] = [];
  try {
    for await (const { files } of listFiles(step)) {
      for (const { url, version } of files) {
        const before = versions.get(url);
        if (before === undefined && complete) differences.push(`${url} is new`);
        if (before !== undefined && before !== version) differences.push(`${url} has changed`);
        versions.delete(url);
      }
    }
  } catch (error) {
    if (error instanceof JobError && error.reason === "NoInputFiles") return [error.message];
    throw error;
  }
  for (const url of versions.keys()) differences.push(`${url} is gone`);
  const more = differences.length - MAX_DIFFERENCES;
  return more > 0 ? [...differences.slice(0, MAX_DIFFERENCES), `and ${more} more`] : differences;
}
