import { KiB, MiB } from "../../support/units.ts";
import type { Input } from "../source/input.ts";
import type { Extent } from "./footer.ts";
import { decodePrefix, numberAt, structAt } from "./thrift.ts";

const HEADER = { type: 1, storedBytes: 3, data: 5, dataV2: 8 } as const;
const VALUES = 1;
const DICTIONARY_PAGE = 2;
/** A header is a few bytes, unless it holds long values as statistics. */
const HEADER_GUESSES = [16 * KiB, 16 * MiB];
/** Smaller pages pass faster in a stream than with a request for each header. */
const MIN_HOP_BYTES = 128 * KiB;
/** A column of large pages often starts with a few small ones, of dictionary indices. */
const FREE_HOPS = 8;

export interface Page {
  isDictionary: boolean;
  /** For a column outside any list, these are its rows. */
  values: number;
  /** Of the header and the body. */
  size: number;
  pieces: Buffer[];
}

/** Streams the pages of one column chunk. Those that end within the first `unwanted` rows may come without their bytes. */
export async function* pagesOf(input: Input, { start, end }: Extent, unwanted: number): AsyncGenerator<Page> {
  let at = start;
  for (let hops = 0; unwanted > 0 && at < end && (hops - FREE_HOPS) * MIN_HOP_BYTES <= at - start; hops++) {
    const page = await readHeader((length) => input.read(at, Math.min(end, at + length)));
    if (page.isDictionary) page.pieces = [await input.read(at, at + page.size)];
    else if (page.values > unwanted) break;
    yield page;
    unwanted -= page.values;
    at += page.size;
  }
  const queue = new ByteQueue(input.chunks(at, end));
  while (at < end) {
    const page = await readHeader((length) => queue.peek(Math.min(end - at, length)));
    yield { ...page, pieces: await queue.take(page.size) };
    at += page.size;
  }
}

async function readHeader(firstBytes: (length: number) => Promise<Buffer>, guess = 0): Promise<Page> {
  const bytes = await firstBytes(HEADER_GUESSES[guess]!);
  try {
    const { struct, length } = decodePrefix(bytes);
    return {
      isDictionary: numberAt(struct, HEADER.type) === DICTIONARY_PAGE,
      values: numberAt(structAt(struct, HEADER.data) ?? structAt(struct, HEADER.dataV2), VALUES),
      size: length + Math.max(0, numberAt(struct, HEADER.storedBytes)),
      pieces: [],
    };
  } catch (error) {
    if (guess === HEADER_GUESSES.length - 1) throw error;
    return readHeader(firstBytes, guess + 1);
  }
}

class ByteQueue {
  readonly #chunks: AsyncGenerator<Buffer>;
  readonly #held: Buffer[] = [];
  #bytes = 0;

  constructor(chunks: AsyncGenerator<Buffer>) {
    this.#chunks = chunks;
  }

  async peek(length: number): Promise<Buffer> {
    await this.#fill(length);
    return Buffer.concat(this.#held, length);
  }

  async take(length: number): Promise<Buffer[]> {
    await this.#fill(length);
    const pieces: Buffer[] = [];
    for (let left = length; left > 0; left -= pieces.at(-1)!.length) {
      const next = this.#held.shift()!;
      pieces.push(next.subarray(0, left));
      if (next.length > left) this.#held.unshift(next.subarray(left));
    }
    this.#bytes -= length;
    return pieces;
  }

  async #fill(length: number): Promise<void> {
    while (this.#bytes < length) {
      const { done, value } = await this.#chunks.next();
      if (done) throw new RangeError("a page runs past the end of its column");
      this.#held.push(value);
      this.#bytes += value.length;
    }
  }
}
