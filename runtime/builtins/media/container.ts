import type { Seekable } from "./source.ts";

const HEAD_BYTES = 32;
/** Some writers count a header too many, or leave out the last padding. */
const SLACK_BYTES = 128;
const MAX_OGG_PAGE_BYTES = 65_307;
const OGG_LAST_PAGE = 4;
const GIF_TRAILER = 0x3b;

/**
 * How a file ends, for the containers that ffmpeg reads to their last byte without a complaint. `short`: its header
 * promises more bytes. `open`: it lacks its closing mark, as does a recording of a live stream.
 */
export async function endingOf(file: Seekable): Promise<"short" | "open" | undefined> {
  const size = await file.size();
  if (size < HEAD_BYTES) return undefined;
  const read = async (start: number, end: number) => Buffer.from(await file.read(Math.max(0, start), end));
  const head = await read(0, HEAD_BYTES);
  const magic = head.toString("latin1", 0, 4);
  if (magic === "OggS") return endsOgg(await read(size - MAX_OGG_PAGE_BYTES, size)) ? undefined : "open";
  if (magic === "GIF8") return (await read(size - 1, size))[0] === GIF_TRAILER ? undefined : "open";
  const stated = statedBytes(magic, head);
  return stated > size + SLACK_BYTES && !isPlaceholder(stated) ? "short" : undefined;
}

/** WAV and AVI, RF64, Wave64, AIFF and AU. */
function statedBytes(magic: string, head: Buffer): number {
  if (magic === "RIFF") return 8 + head.readUInt32LE(4);
  if (magic === "RF64") return 8 + Number(head.readBigUInt64LE(20));
  if (magic === "riff") return Number(head.readBigUInt64LE(16));
  if (magic === "FORM") return 8 + head.readUInt32BE(4);
  return magic === ".snd" ? head.readUInt32BE(4) + head.readUInt32BE(8) : 0;
}

/** A writer that cannot seek back states about the largest size there is. */
function isPlaceholder(bytes: number): boolean {
  return bytes >= 2 ** 62 || [2 ** 31, 2 ** 32].some((largest) => Math.abs(bytes - largest) <= 2 ** 24);
}

function endsOgg(tail: Buffer): boolean {
  const page = tail.subarray(tail.lastIndexOf("OggS\0"));
  if (page.length < 27 || !(page[5]! & OGG_LAST_PAGE)) return false;
  const body = 27 + page[26]!;
  return page.subarray(27, body).reduce((sum, length) => sum + length, body) <= page.length;
}
