import { JobError } from "../support/errors.ts";
import { formatBytes, GiB } from "../support/units.ts";
import type { ReadOptions } from "./storage.ts";

/** The longest typed array that every supported version of Node allows. */
const MAX_READ_BYTES = 4 * GiB;

/** Memory for a read, not zeroed, at offset 0 of a buffer of its own. */
export function allocate(url: string, length: number): Uint8Array {
  if (length > MAX_READ_BYTES) {
    throw new JobError(
      "ObjectTooLarge",
      `Reading ${formatBytes(length)} of ${url} at once passes the limit of ${formatBytes(MAX_READ_BYTES)}. ` +
        "Stream it, or read it in ranges.",
    );
  }
  return new Uint8Array(Buffer.allocUnsafeSlow(length).buffer, 0, length);
}

/** A `Buffer` over the same memory. */
export function asBuffer(view: ArrayBufferView): Buffer {
  return Buffer.from(view.buffer, view.byteOffset, view.byteLength);
}

/** All of a stream, in memory of its own, or undefined as soon as it passes `maxBytes`. */
export async function collect(
  chunks: AsyncIterable<Uint8Array>,
  maxBytes: number,
): Promise<Buffer | undefined> {
  const parts: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > maxBytes) return undefined;
    parts.push(chunk);
  }
  return joinBytes(parts);
}

/** Unlike the result of `Buffer.concat`, which may lie in Node's pool, this has memory of its own. */
export function joinBytes(parts: Uint8Array[]): Buffer<ArrayBuffer> {
  const whole = Buffer.allocUnsafeSlow(totalLength(parts));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

export function totalLength(pieces: Uint8Array[]): number {
  return pieces.reduce((sum, piece) => sum + piece.length, 0);
}

/** What is left of `pieces` after their first `bytes`. */
export function skipBytes(pieces: Uint8Array[], bytes: number): Uint8Array[] {
  let index = 0;
  while (index < pieces.length && bytes >= pieces[index]!.length) bytes -= pieces[index++]!.length;
  return index < pieces.length ? [pieces[index]!.subarray(bytes), ...pieces.slice(index + 1)] : [];
}

/** The range asked for. `end` is `Infinity` when it is open, and never before `start`. */
export function rangeOf(url: string, { start = 0, end = Infinity }: ReadOptions): [number, number] {
  const isOffset = (value: number) => Number.isSafeInteger(value) && value >= 0;
  if (!isOffset(start) || !(isOffset(end) || end === Infinity)) {
    throw new JobError(
      "InvalidRange",
      `Cannot read bytes ${start} to ${end} of ${url}. Offsets are whole numbers from 0.`,
    );
  }
  return [start, Math.max(start, end)];
}
