import { MiB } from "../support/units.ts";

const ALIGNMENT = 64;
const PADDING = new Uint8Array(ALIGNMENT);

/** The bytes that travel beside a frame's JSON. Nothing is copied until the frame is written. */
export class Payload {
  readonly parts: Uint8Array[] = [];
  size = 0;
  /** Roughly the size of the JSON. */
  textSize = 0;

  /** Adds `pieces` as one run of bytes, aligned for any type of array. */
  add(pieces: Uint8Array[]): { at: number; size: number } {
    this.#append(PADDING.subarray(0, (ALIGNMENT - (this.size % ALIGNMENT)) % ALIGNMENT));
    const at = this.size;
    for (const piece of pieces) this.#append(piece);
    return { at, size: this.size - at };
  }

  get bytes(): number {
    return this.size + this.textSize;
  }

  get isLarge(): boolean {
    return this.bytes >= MiB;
  }

  #append(part: Uint8Array): void {
    if (part.length === 0) return;
    this.parts.push(part);
    this.size += part.length;
  }
}
