import { hash } from "node:crypto";
import { isTable } from "../../data/convert/table.ts";
import { digestOf } from "../../data/ipc/digest.ts";
import { toIpc } from "../../data/ipc/ipc.ts";
import type { Row } from "../../data/types/model.ts";
import { totalLength } from "../../storage/bytes.ts";
import { mix } from "../../support/hash.ts";
import { KiB } from "../../support/units.ts";

const SHORT_TEXT_CHARS = 64;
/** From here on, a partition's digest has 128 bits, and is faster than SHA-1. */
const LARGE_BYTES = 256 * KiB;
/** Deeper values are refused when they are stored. */
const MAX_DEPTH = 48;

const float = new Float64Array(1);
const words = new Uint32Array(float.buffer);

/** Reads nothing that reading would use up, such as an iterator, and does not follow a class's links to other objects. */
function partsOf(value: object): Iterable<unknown> {
  if (Array.isArray(value) || value instanceof Map || value instanceof Set) return value;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) {
    // Several times faster than flattening the entries, and this runs for each row of a custom source.
    const parts: unknown[] = [];
    for (const key in value) parts.push(key, (value as Row)[key]);
    return parts;
  }
  if ("toJSON" in value && typeof value.toJSON === "function") return [value.toJSON()];
  return Object.values(value).filter((field) => typeof field !== "object");
}

/** 53 bits that stand for rows and tables. Journals hold them, so their values must never change. */
export class Fingerprint {
  #high = 1;
  #low = 2;
  /** The objects of one value that have been walked. A row may contain itself. */
  #seen: Set<object> | undefined;

  get value(): number {
    return (this.#high >>> 11) * 2 ** 32 + this.#low;
  }

  add(value: unknown): this {
    this.#seen = undefined;
    this.#value(value, 0);
    return this;
  }

  #value(value: unknown, depth: number): void {
    if (typeof value === "string") return this.#text(value);
    if (typeof value === "number") return this.#number(value);
    if (typeof value !== "object" || value === null) return this.#text(`\0${String(value)}`);
    if (value instanceof Date) return this.#number(value.getTime());
    if (isTable(value)) return this.#bytes(toIpc(value));
    if (value instanceof ArrayBuffer) return this.#bytes([new Uint8Array(value)]);
    if (ArrayBuffer.isView(value))
      return this.#bytes([new Uint8Array(value.buffer, value.byteOffset, value.byteLength)]);
    if (depth > MAX_DEPTH || this.#seen?.has(value)) return;
    if (depth > 0) (this.#seen ??= new Set()).add(value);
    for (const part of partsOf(value)) this.#value(part, depth + 1);
    this.#word(depth);
  }

  #number(value: number): void {
    float[0] = value;
    this.#word(words[0]!);
    this.#word(words[1]!);
  }

  #text(text: string): void {
    const short = text.length > SHORT_TEXT_CHARS ? hash("sha1", text, "base64") : text;
    for (let at = 0; at < short.length; at++) this.#word(short.charCodeAt(at));
    this.#word(~text.length);
  }

  #bytes(pieces: Uint8Array[]): void {
    const isLarge = totalLength(pieces) >= LARGE_BYTES;
    this.#text(isLarge ? digestOf(pieces) : hash("sha1", Buffer.concat(pieces), "base64"));
  }

  #word(word: number): void {
    const high = mix(this.#low, word);
    this.#low = (mix(high, 0) ^ this.#high) >>> 0;
    this.#high = high;
  }
}

export function fingerprintOf(value: unknown): number {
  return new Fingerprint().add(value).value;
}
