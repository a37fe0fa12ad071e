import type { Leaf } from "./leaves.ts";
import { decompressed, joined, type Page } from "./page.ts";

/** The dictionary of a column chunk. It is looked into only if its values vary in length, or are to be copied out. */
export class Dictionary {
  readonly page: Page;
  readonly #leaf: Leaf;
  #entries: { bytes: Buffer; starts: number[]; longest: number } | undefined;

  /** `isCopiedOut`: the decoder will not be given it, so it need not be kept as it was stored. */
  constructor(page: Page, leaf: Leaf, isCopiedOut: boolean) {
    this.page = isCopiedOut ? decompressed(page, leaf.codec) : page;
    this.#leaf = leaf;
  }

  get longest(): number {
    return this.#index().longest;
  }

  sizeOf(index: number): number {
    const { starts } = this.#index();
    if (index + 1 >= starts.length) throw new RangeError("a value is not in its dictionary");
    return starts[index + 1]! - starts[index]!;
  }

  /** In the plain encoding. */
  entry(index: number): Buffer {
    const { bytes, starts } = this.#index();
    return bytes.subarray(starts[index], starts[index]! + this.sizeOf(index));
  }

  #index() {
    if (this.#entries) return this.#entries;
    const bytes = joined(decompressed(this.page, this.#leaf.codec));
    const starts = [0];
    let longest = 0;
    for (let at = 0; at < bytes.length;) {
      const size = this.#leaf.plainWidth || 4 + bytes.readUInt32LE(at);
      starts.push((at += size));
      longest = Math.max(longest, size);
    }
    return (this.#entries = { bytes, starts, longest });
  }
}
