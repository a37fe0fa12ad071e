import { closeSync, openSync, readlinkSync, readSync, writevSync } from "node:fs";
import { KiB, MiB } from "../support/units.ts";

const SLOT_BYTES = 512 * MiB;
const SLOTS_EACH_WAY = 8;
const MIN_SHARED_BYTES = 32 * KiB;

export type Extent = [position: number, size: number];

/**
 * A sparse file in memory, cut into slots that each hold one frame's payload. Python maps the slots that we
 * write, so a batch is copied once on its way to the user's ndarray, and not by the process that computes.
 */
export class SharedMemory {
  readonly #fd: number;
  readonly #ours = Array.from({ length: SLOTS_EACH_WAY }, (_, slot) => slot);
  readonly #toGive = this.#ours.map((slot) => slot + SLOTS_EACH_WAY);

  /** Gives nothing if the memory is out of reach, as when the interpreter is a wrapper around a container. */
  static open(path: string, name: string): SharedMemory | undefined {
    try {
      return readlinkSync(path).includes(name) ? new SharedMemory(openSync(path, "r+")) : undefined;
    } catch {
      return undefined;
    }
  }

  private constructor(fd: number) {
    this.#fd = fd;
  }

  /** Gives the slot, or nothing if the payload had better go through the socket. */
  write(payload: { parts: Uint8Array[]; size: number }): number | undefined {
    if (this.#ours.length === 0 || payload.size < MIN_SHARED_BYTES || payload.size > SLOT_BYTES)
      return undefined;
    // The lowest slot is the likeliest to have its pages already.
    const slot = Math.min(...this.#ours);
    try {
      if (writevSync(this.#fd, payload.parts, slot * SLOT_BYTES) !== payload.size) return undefined;
    } catch {
      return undefined;
    }
    this.#ours.splice(this.#ours.indexOf(slot), 1);
    return slot;
  }

  /** The pieces lie in `slot`, but for input that Python has returned, which is still where we wrote it. */
  read(slot: number, size: number, extents: Extent[]): Buffer {
    const bytes = Buffer.allocUnsafeSlow(size);
    let read = 0;
    for (const [position, length] of extents) read += readSync(this.#fd, bytes, read, length, position);
    if (read !== size) throw new Error(`Shared memory held ${read} of ${size} bytes.`);
    this.#toGive.push(slot);
    return bytes;
  }

  /** Takes back slots that Python has no view of any more. */
  reclaim(slots: number[]): void {
    this.#ours.push(...slots);
  }

  /** Slots that Python may write from now on. */
  takeFreed(): number[] {
    return this.#toGive.splice(0);
  }

  close(): void {
    closeSync(this.#fd);
  }
}
