import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { joinUrl } from "../../storage/url.ts";
import { JobError } from "../../support/errors.ts";

export const JOURNAL_VERSION = 1;

/** A segment is gzipped JSON lines: this header, and then one entry a line. */
export type Header = { version: number; writer: string } & (
  | { kind: "log" }
  /** A new driver takes the number that the old one would write next. Seals are never deleted. */
  | { kind: "seal" }
  /** Replaces all before it. */
  | { kind: "snapshot"; epoch: number; seals: number[] }
);

export interface Segment {
  header: Header;
  entries: unknown[];
  /** Before compression. */
  bytes: number;
}

const NEWLINE = 10;

export function segmentUrl(folder: string, position: number): string {
  return joinUrl(folder, `${String(position).padStart(12, "0")}.jsonl.gz`);
}

export function positionOf(url: string): number | undefined {
  const digits = /\/(\d{12})\.jsonl\.gz$/.exec(url)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

export function encodeSegment(header: Header, lines: string[]): Promise<Uint8Array> {
  const text = [JSON.stringify(header), ...lines].map((line) => Buffer.from(`${line}\n`));
  return promisify(gzip)(Buffer.concat(text), { level: 1 });
}

export function damaged(url: string, what: string, cause?: unknown): JobError {
  const message = `The journal cannot be resumed: ${url} ${what}. Start again with --fresh, or as a new job.`;
  return new JobError("JournalDamaged", message, { cause });
}

export async function decodeSegment(url: string, stored: Uint8Array): Promise<Segment> {
  const values: unknown[] = [];
  let bytes: number;
  try {
    const text = await promisify(gunzip)(stored);
    bytes = text.length;
    for (let start = 0, end; (end = text.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      values.push(JSON.parse(text.toString("utf8", start, end)));
    }
  } catch (error) {
    throw damaged(url, "is damaged", error);
  }
  const header = values.shift() as Header | undefined;
  if (typeof header?.version !== "number") throw damaged(url, "has no header");
  if (header.version > JOURNAL_VERSION) {
    throw new JobError(
      "UnsupportedVersion",
      `${url} has version ${header.version}, and this Headrace reads up to ${JOURNAL_VERSION}. Upgrade it.`,
    );
  }
  return { header, entries: values, bytes };
}
