import { hash } from "node:crypto";

/** A slot is three words of a URL's digest, and then its value. */
const WORDS = 4;
const FIRST_SLOTS = 8;
const MAX_LOAD = 0.8;
const GROWTH = 1.3;

interface Table {
  slots: Uint32Array;
  size: number;
}

/**
 * A map from URLs to 32-bit numbers, at about 23 bytes each. It keeps 103 bits of a URL's SHA-256 in place of the URL,
 * so among a billion URLs the odds that two are confused are below one in 10^13.
 */
export class UrlMap {
  /** One for each first byte of a digest, so that growing never holds much twice. */
  readonly #tables: Table[] = [];

  get(url: string): number | undefined {
    if (this.#tables.length === 0) return undefined;
    const digest = hash("sha256", url, "binary");
    const slots = this.#tables[digest.charCodeAt(0)]?.slots;
    if (!slots) return undefined;
    const at = find(slots, ...keyOf(digest));
    return slots[at] === 0 ? undefined : slots[at + 3];
  }

  /** Gives the value that it replaces. */
  set(url: string, value: number): number | undefined {
    const digest = hash("sha256", url, "binary");
    const table = (this.#tables[digest.charCodeAt(0)] ??= {
      slots: new Uint32Array(FIRST_SLOTS * WORDS),
      size: 0,
    });
    const { slots } = table;
    const key = keyOf(digest);
    const at = find(slots, ...key);
    const previous = slots[at] === 0 ? undefined : slots[at + 3];
    put(slots, at, ...key, value);
    if (previous === undefined && ++table.size * WORDS > MAX_LOAD * slots.length) table.slots = grow(slots);
    return previous;
  }
}

/** Its first word is never 0, which marks an empty slot. */
function keyOf(digest: string): [number, number, number] {
  return [(wordAt(digest, 1) | 1) >>> 0, wordAt(digest, 5), wordAt(digest, 9)];
}

function wordAt(digest: string, start: number): number {
  let word = 0;
  for (let at = start; at < start + 4; at++) word = word * 256 + digest.charCodeAt(at);
  return word;
}

/** The offset of the key's slot, or of the empty one where it belongs. */
function find(slots: Uint32Array, a: number, b: number, c: number): number {
  let at = (b % (slots.length / WORDS)) * WORDS;
  while (slots[at] !== 0 && (slots[at] !== a || slots[at + 1] !== b || slots[at + 2] !== c))
    at = (at + WORDS) % slots.length;
  return at;
}

function put(slots: Uint32Array, at: number, a: number, b: number, c: number, value: number): void {
  slots[at] = a;
  slots[at + 1] = b;
  slots[at + 2] = c;
  slots[at + 3] = value;
}

function grow(old: Uint32Array): Uint32Array {
  const slots = new Uint32Array(Math.ceil((old.length / WORDS) * GROWTH) * WORDS);
  for (let at = 0; at < old.length; at += WORDS) {
    const [a, b, c] = [old[at]!, old[at + 1]!, old[at + 2]!];
    if (a !== 0) put(slots, find(slots, a, b, c), a, b, c, old[at + 3]!);
  }
  return slots;
}
