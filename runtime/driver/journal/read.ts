import { hasReason } from "../../storage/errors.ts";
import type { Storage } from "../../storage/storage.ts";
import { mapOrdered } from "../../support/async.ts";
import {
  damaged,
  decodeSegment,
  entriesOf,
  lastEntryOf,
  positionOf,
  type Segment,
  segmentUrl,
} from "./segment.ts";

const READS_IN_FLIGHT = 16;

/** Whether no later entry can supersede this one. Compaction leaves such entries where they are. */
export type IsLasting<Entry> = (entry: Entry) => boolean;

/** What a journal holds. Only iterating reads the lasting entries that are older than its latest snapshot. */
export interface History<Entry> {
  /** The first entry of the latest snapshot. */
  first?: Entry;
  last?: Entry;
  /** Those lasting entries, then the snapshot's, then the rest: in order, and a segment at a time. */
  batches(): AsyncIterable<Iterable<Entry>>;
}

export const NO_HISTORY: History<never> = { async *batches() {} };

/** The journal up to some position. */
interface Contents<Entry> {
  history: History<Entry>;
  /** One for the driver that began the run, and one for each seal since. */
  generation: number;
  seals: number[];
  /** The segments that may hold lasting entries. */
  kept: number[];
  snapshotBytes: number;
  /** The size of each segment after the snapshot. */
  logBytes: number[];
}

export async function listPositions(storage: Storage, folder: string): Promise<number[]> {
  const positions: number[] = [];
  for await (const page of storage.list(folder))
    positions.push(...page.flatMap(({ url }) => positionOf(url) ?? []));
  return positions.sort((a, b) => a - b);
}

function* countDown(from: number): Generator<number> {
  for (let position = from; position > 0; position--) yield position;
}

function fetchSegment(storage: Storage, url: string): Promise<Uint8Array> {
  return storage.read(url).catch((error: unknown) => {
    throw hasReason(error, "ObjectNotFound") ? damaged(url, "is missing") : error;
  });
}

/** The latest snapshot, and the segments after it. */
async function readTail(storage: Storage, folder: string, last: number) {
  const segments: (Segment & { position: number })[] = [];
  for await (const segment of readSegments(storage, folder, countDown(last))) {
    segments.push(segment);
    if (segment.header.kind === "snapshot") break;
  }
  return segments.reverse();
}

/** Fetches ahead, but decompresses one segment at a time to bound memory. */
async function* readSegments(storage: Storage, folder: string, positions: Iterable<number>) {
  const fetched = mapOrdered(positions, READS_IN_FLIGHT, async (position) => {
    const url = segmentUrl(folder, position);
    return { position, url, stored: await fetchSegment(storage, url) };
  });
  for await (const { position, url, stored } of fetched)
    yield { position, ...(await decodeSegment(url, stored)) };
}

export async function readContents<Entry>(
  storage: Storage,
  folder: string,
  last: number,
  isLasting: IsLasting<Entry>,
): Promise<Contents<Entry>> {
  const tail = await readTail(storage, folder, last);
  const base = tail[0]?.header.kind === "snapshot" ? tail[0].header : undefined;
  const seals = tail.filter(({ header }) => header.kind === "seal").map(({ position }) => position);
  const filled = tail.filter(({ body }) => body.length > 0);
  const kept = base?.kept ?? [];
  function* lastingOf(segment: Segment) {
    for (const entry of entriesOf(segment) as Iterable<Entry>) if (isLasting(entry)) yield entry;
  }
  return {
    history: {
      first: filled[0] && (entriesOf(filled[0]).next().value as Entry),
      last: filled[0] && (lastEntryOf(filled.at(-1)!) as Entry),
      async *batches() {
        for await (const segment of readSegments(storage, folder, kept)) yield lastingOf(segment);
        for (const segment of filled) yield entriesOf(segment) as Iterable<Entry>;
      },
    },
    generation: (base?.epoch ?? 0) + seals.length,
    seals: [...(base?.seals ?? []), ...seals],
    kept: [...kept, ...filled.filter(({ header }) => header.lasting ?? true).map(({ position }) => position)],
    snapshotBytes: base ? tail[0]!.body.length : 0,
    logBytes: tail.slice(base ? 1 : 0).map(({ body }) => body.length),
  };
}

/** Reads without fencing the writer, so it gives nothing if a compaction gets in its way. */
export async function peekHistory<Entry>(
  storage: Storage,
  folder: string,
  isLasting: IsLasting<Entry>,
): Promise<History<Entry>> {
  try {
    const last = (await listPositions(storage, folder)).at(-1) ?? 0;
    return (await readContents(storage, folder, last, isLasting)).history;
  } catch (error) {
    if (hasReason(error, "JournalDamaged")) return NO_HISTORY;
    throw error;
  }
}
