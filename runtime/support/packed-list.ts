import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import { firstIndexPast } from "./iterables.ts";
import { KiB } from "./units.ts";

/** Large enough to compress well, and small enough to unpack in under a millisecond. */
const BLOCK_CHARS = 128 * KiB;
const FAST = { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } };

interface Block {
  /** The index of its first item. */
  start: number;
  packed: Uint8Array;
}

/** What an array and a `PackedList` share. */
export interface Sequence<T> extends Iterable<T> {
  readonly length: number;
  at(index: number): T | undefined;
}

/**
 * An append-only list of JSON values, held as compressed lines outside the JavaScript heap.
 * Each read gives a new copy of the item.
 */
export class PackedList<T extends object> implements Sequence<T> {
  readonly #blocks: Block[] = [];
  /** The lines after the last block. */
  #tail: string[] = [];
  #tailChars = 0;
  #length = 0;
  #lastRead?: { block: Block; lines: string[] };

  static from<T extends object>(items: Iterable<T>): PackedList<T> {
    const list = new PackedList<T>();
    for (const item of items) list.push(item);
    return list;
  }

  get length(): number {
    return this.#length;
  }

  push(item: T): void {
    this.pushLine(JSON.stringify(item));
  }

  /** Adds an item as its JSON text, which has no line feed. */
  pushLine(line: string): void {
    this.#tail.push(line);
    this.#length++;
    if ((this.#tailChars += line.length) < BLOCK_CHARS) return;
    // The result is a view of a larger buffer, so a copy is kept and that buffer is freed.
    const packed = new Uint8Array(brotliCompressSync(this.#tail.join("\n"), FAST));
    this.#blocks.push({ start: this.#length - this.#tail.length, packed });
    this.#tail = [];
    this.#tailChars = 0;
  }

  /** The index counts from the start only. */
  at(index: number): T | undefined {
    if (index < 0 || index >= this.#length) return undefined;
    const inTail = index - (this.#length - this.#tail.length);
    if (inTail >= 0) return JSON.parse(this.#tail[inTail]!) as T;
    const blocks = this.#blocks;
    const block = blocks[firstIndexPast(blocks.length, (at) => blocks[at]!.start > index) - 1]!;
    if (this.#lastRead?.block !== block) this.#lastRead = { block, lines: unpack(block) };
    return JSON.parse(this.#lastRead.lines[index - block.start]!) as T;
  }

  /** The JSON text of each item that the list holds when the iteration begins. */
  *lines(): Generator<string> {
    const [blocks, tail] = [[...this.#blocks], [...this.#tail]];
    for (const block of blocks) yield* unpack(block);
    yield* tail;
  }

  *[Symbol.iterator](): Generator<T> {
    for (const line of this.lines()) yield JSON.parse(line) as T;
  }

  /** Empties the list and gives its items, freeing each block once it has been read. */
  *drain(): Generator<T> {
    const [blocks, tail] = [this.#blocks.splice(0).reverse(), this.#tail];
    [this.#tail, this.#tailChars, this.#length] = [[], 0, 0];
    while (blocks.length > 0) for (const line of unpack(blocks.pop()!)) yield JSON.parse(line) as T;
    for (const line of tail) yield JSON.parse(line) as T;
  }
}

function unpack({ packed }: Block): string[] {
  return brotliDecompressSync(packed).toString().split("\n");
}
