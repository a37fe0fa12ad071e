import type { Storage } from "../../storage/storage.ts";
import { mapOrdered } from "../../support/async.ts";
import { JobError } from "../../support/errors.ts";
import { damaged, decodeSegment, positionOf, type Segment, segmentUrl } from "./segment.ts";

const READS_IN_FLIGHT = 16;

/** The journal from its latest snapshot up to some position. */
export interface Contents {
  entries: unknown[];
  /** One for the driver that began the run, and one for each seal since. */
  epoch: number;
  seals: number[];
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

export async function readContents(storage: Storage, folder: string, last: number): Promise<Contents> {
  const read = async (position: number) => {
    const url = segmentUrl(folder, position);
    const stored = await storage.read(url).catch((error: unknown) => {
      throw error instanceof JobError && error.reason === "ObjectNotFound"
        ? damaged(url, "is missing")
        : error;
    });
    return { position, ...(await decodeSegment(url, stored)) };
  };
  const segments: (Segment & { position: number })[] = [];
  for await (const segment of mapOrdered(countDown(last), READS_IN_FLIGHT, read)) {
    segments.push(segment);
    if (segment.header.kind === "snapshot") break;
  }
  segments.reverse();
  const first = segments[0];
  const base = first?.header.kind === "snapshot" ? first.header : undefined;
  const seals = segments.filter(({ header }) => header.kind === "seal").map(({ position }) => position);
  return {
    entries: segments.flatMap(({ entries }) => entries),
    epoch: (base?.epoch ?? 0) + seals.length,
    seals: [...(base?.seals ?? []), ...seals],
    snapshotBytes: base ? first!.bytes : 0,
    logBytes: segments.slice(base ? 1 : 0).map(({ bytes }) => bytes),
  };
}

/** Reads without fencing the writer, so it gives nothing if a compaction gets in its way. */
export async function peekEntries(storage: Storage, folder: string): Promise<unknown[]> {
  try {
    return (await readContents(storage, folder, (await listPositions(storage, folder)).at(-1) ?? 0)).entries;
  } catch (error) {
    if (error instanceof JobError && error.reason === "JournalDamaged") return [];
    throw error;
  }
}
