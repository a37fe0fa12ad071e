import { KiB } from "../../support/units.ts";
import type { Input } from "../source/input.ts";
import type { Extent } from "./footer.ts";
import { decodePrefix, numberAt, structAt } from "./thrift.ts";

const HEADER = { type: 1, storedBytes: 3, data: 5, dataV2: 8 } as const;
const VALUES = 1;
const DICTIONARY_PAGE = 2;
/** A header is a few bytes, unless it holds long values as statistics. */
const HEADER_GUESSES = [KiB, 64 * KiB, 2 ** 24];

export interface Page {
  isDictionary: boolean;
  /** For a column outside any list, these are its rows. */
  values: number;
  /** The header and the body. */
  pieces: Buffer[];
}

/** Streams the pages of one column chunk. */
export async function* pagesOf(input: Input, { start, end }: Extent): AsyncGenerator<Page> {
  const chunks = input.chunks(start, end);
  const held: Buffer[] = [];
  let heldBytes = 0;
  const fill = async (length: number) => {
    while (heldBytes < length) {
      const { value } = await chunks.next();
      if (!value?.length) throw new RangeError("a page runs past the end of its column");
      held.push(value);
      heldBytes += value.length;
    }
  };

  async function nextHeader(left: number) {
    for (let index = 0; ; index++) {
      const length = Math.min(left, HEADER_GUESSES[index]!);
      await fill(length);
      try {
        return decodePrefix(Buffer.concat(held, length));
      } catch (error) {
        if (index === HEADER_GUESSES.length - 1) throw error;
      }
    }
  }

  for (let at = start; at < end;) {
    const { struct, length } = await nextHeader(end - at);
    const size = length + Math.max(0, numberAt(struct, HEADER.storedBytes));
    await fill(size);
    const pieces: Buffer[] = [];
    for (let left = size; left > 0; left -= pieces.at(-1)!.length) {
      const next = held.shift()!;
      pieces.push(next.subarray(0, left));
      if (next.length > left) held.unshift(next.subarray(left));
    }
    heldBytes -= size;
    at += size;
    yield {
      isDictionary: numberAt(struct, HEADER.type) === DICTIONARY_PAGE,
      values: numberAt(structAt(struct, HEADER.data) ?? structAt(struct, HEADER.dataV2), VALUES),
      pieces,
    };
  }
}
