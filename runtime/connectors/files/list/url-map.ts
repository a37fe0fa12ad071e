import { hash } from "node:crypto";

/** A slot is three words of a URL's digest, and then its value. The first word is odd, so 0 marks an empty slot. */
const WORDS = 4;
const FIRST_SLOTS = 8;
const MAX_LOAD = 0.8;
const GROWTH = 1.3;

interface Table {
  slots: Int32Array;
  size: number;
}

/**
 * A map from URLs to 32-bit numbers, at about 23 bytes each. It keeps 103 bits of a URL's SHA-256 in place of the URL,
 * so among a billion URLs the odds that two are confused are below one in 10^13.
 */
export class UrlMap {
  /** One for each first byte of a digest, so that growing never holds much twice. */
  readonly #tables: Table[] = [];
  readonly #firstSlots: number;

  /** With the number of URLs that it will get, it seldom has to grow. */
  constructor(expected = 0) {
    this.#firstSlots = FIRST_SLOTS + Math.ceil(((expected / 256) * GROWTH) / MAX_LOAD);
  }

  get(url: string): number | undefined {
    if (this.#tables.length === 0) return undefined;
    const digest = hash("sha256", url, "binary");
    const slots = this.#tables[digest.charCodeAt(0)]?.slots;
    if (!slots) return undefined;
    const at = find(slots, wordAt(digest, 1) | 1, wordAt(digest, 5), wordAt(digest, 9));
    return slots[at] === 0 ? undefined : slots[at + 3]! >>> 0;
  }

  /** Gives the value that it replaces. */
  set(url: string, value: number): number | undefined {
    const digest = hash("sha256", url, "binary");
    const table = (this.#tables[digest.charCodeAt(0)] ??= {
      slots: new Int32Array(this.#firstSlots * WORDS),
      size: 0,
    });
    const { slots } = table;
    const a = wordAt(digest, 1) | 1;
    const b = wordAt(digest, 5);
    const c = wordAt(digest, 9);
    const at = find(slots, a, b, c);
    const previous = slots[at] === 0 ? undefined : slots[at + 3]! >>> 0;
    put(slots, at, a, b, c, value);
    if (previous === undefined && ++table.size * WORDS > MAX_LOAD * slots.length) table.slots = grow(slots);
    return previous;
  }
}

/** Signed, since those stay small integers for the engine. */
function wordAt(digest: string, start: number): number {
  let word = 0;
  for (let at = start; at < start + 4; at++) word = (word << 8) | digest.charCodeAt(at);
  return word;
}

/** The offset of the key's slot, or of the empty one where it belongs. */
function find(slots: Int32Array, a: number, b: number, c: number): number {
  let at = ((b >>> 1) % (slots.length / WORDS)) * WORDS;
  while (slots[at] !== 0 && (slots[at] !== a || slots[at + 1] !== b || slots[at + 2] !== c))
    at = at + WORDS === slots.length ? 0 : at + WORDS;
  return at;
}

function put(slots: Int32Array, at: number, a: number, b: number, c: number, value: number): void {
  slots[at] = a;
  slots[at + 1] = b;
  slots[at + 2] = c;
  slots[at + 3] = value;
}

function grow(old: Int32Array): Int32Array {
  const slots = new Int32Array(Math.ceil((old.length / WORDS) * GROWTH) * WORDS);
  for (let at = 0; at < old.length; at += WORDS) {
    const [a, b, c] = [old[at]!, old[at + 1]!, old[at + 2]!];
    if (a !== 0) put(slots, find(slots, a, b, c), a, b, c, old[at + 3]!);
  }
  return slots;
}
