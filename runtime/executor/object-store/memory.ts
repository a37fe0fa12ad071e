import { MiB } from "../../support/units.ts";

const BLOCK_BYTES = MiB;
const MAX_SPARE_BLOCKS = 512;
/** An executor names them all in one message to a new driver. */
const MAX_PARTITIONS = 50_000;

/** A partition's bytes. They go back to the pool when the last reference is released. */
export interface Blocks {
  readonly pieces: Uint8Array[];
  readonly size: number;
  references: number;
}

/** Memory up to a limit, in blocks that are used again: faulting in fresh pages costs more than filling them. */
export class Memory {
  readonly #limit: number;
  readonly #spare: Uint8Array[] = [];
  #bytes = 0;
  #partitions = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Blocks with one reference, or nothing if they would pass the limit. */
  take(size: number): Blocks | undefined {
    if (this.#bytes + size > this.#limit || this.#partitions >= MAX_PARTITIONS) return undefined;
    this.#bytes += size;
    this.#partitions++;
    const pieces: Uint8Array[] = [];
    for (let left = size; left > 0; left -= BLOCK_BYTES) {
      const spare = left >= BLOCK_BYTES ? this.#spare.pop() : undefined;
      pieces.push(spare ?? Buffer.allocUnsafeSlow(Math.min(left, BLOCK_BYTES)));
    }
    this.#trim();
    return { pieces, size, references: 1 };
  }

  release(blocks: Blocks): void {
    if (--blocks.references > 0) return;
    this.#bytes -= blocks.size;
    this.#partitions--;
    for (const piece of blocks.pieces) if (piece.length === BLOCK_BYTES) this.#spare.push(piece);
    this.#trim();
  }

  /** Spare blocks count against the limit too. */
  #trim(): void {
    const capacity = Math.floor((this.#limit - this.#bytes) / BLOCK_BYTES);
    this.#spare.length = Math.min(this.#spare.length, capacity, MAX_SPARE_BLOCKS);
  }
}
