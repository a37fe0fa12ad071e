// Checks what a user's function returns, and copies it where the function would overwrite it.

import type { Row, Tensor } from "../../data/types/model.ts";
import { asBuffer } from "../../storage/bytes.ts";
import { JobError } from "../../support/errors.ts";
import { getOrInsert } from "../../support/iterables.ts";

function describe(value: unknown): string {
  if (value == null) return String(value);
  if (Array.isArray(value)) return "an array";
  if (typeof value !== "object") return `a ${typeof value}`;
  return isIterable(value) || value instanceof Promise || value instanceof Date
    ? `a ${Object.prototype.toString.call(value).slice("[object ".length, -1)}`
    : "a single object";
}

export function isIterable(value: unknown): boolean {
  return (
    typeof value === "object" && value !== null && (Symbol.iterator in value || Symbol.asyncIterator in value)
  );
}

function invalid(message: string): JobError {
  return new JobError("InvalidResult", message);
}

export function checkRow(value: unknown, kind: string): Row {
  if (typeof value === "object" && value !== null) {
    if (value.constructor === Object) return value as Row;
    if (!isIterable(value) && !(value instanceof Promise) && !(value instanceof Date)) return value as Row;
  }
  const problem = `A row is an object such as { name: value }, but the function gave ${describe(value)}.`;
  if (kind !== "map") throw invalid(problem);
  if (value == null) throw invalid(`${problem} Return the row; to drop rows, use filter or flatMap.`);
  throw invalid(isIterable(value) ? `${problem} To give several rows, use flatMap.` : problem);
}

export function checkSequence(value: unknown): true {
  if (isIterable(value)) return true;
  throw invalid(
    `A flatMap function returns an array of rows or yields them, but this one gave ${describe(value)}. ` +
      "Return [] for no rows.",
  );
}

/** An array from a `mapBatches` function is several batches, so an array of rows would be misread. */
export function checkNotRows(value: unknown): void {
  const first: unknown = Array.isArray(value) ? value[0] : undefined;
  if (first?.constructor !== Object || Object.values(first).every(isIterable)) return;
  throw invalid(
    "A mapBatches function gives an Arrow table or { column: values }, but this one gave an array of rows. " +
      "Give an array for each column, or use map or flatMap.",
  );
}

interface Seen {
  original: unknown;
  copy: unknown;
}

function isSameMemory(a: unknown, b: unknown): boolean {
  if (!ArrayBuffer.isView(a) || !ArrayBuffer.isView(b)) return a === b;
  return a.buffer === b.buffer && a.byteOffset === b.byteOffset;
}

function isCopyable(value: unknown): value is Tensor | unknown[] {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));
}

/** A buffer that is only repeated, not refilled, is copied once. */
function copyOf(value: Tensor | unknown[], earlier: unknown): unknown {
  if (Array.isArray(value)) return value.slice();
  const before = earlier as Tensor | undefined;
  const isSameForm =
    before?.constructor === value.constructor && String(before.shape) === String(value.shape);
  if (isSameForm && asBuffer(before).equals(asBuffer(value))) return before;
  const copy = Buffer.isBuffer(value) ? Buffer.from(value) : value.slice();
  return value.shape ? Object.assign(copy, { shape: [...value.shape] }) : copy;
}

/**
 * Outputs are kept without a copy, which goes wrong for a function that fills one object or buffer again and
 * again. Its first output is copied, and so is every later one for as long as it shares memory with the last.
 */
export class ReuseGuard {
  #last: Row | undefined;
  #seen: Map<string, Seen> | undefined = new Map();

  protect(output: Row): Row {
    const seen = this.#seen;
    if (!seen) return output;
    const isFirst = this.#last === undefined;
    const safe = { ...output };
    this.#seen = new Map();
    for (const [name, value] of Object.entries(safe)) {
      const earlier = seen.get(name);
      if (!isCopyable(value) || !(isFirst || isSameMemory(earlier?.original, value))) continue;
      safe[name] = copyOf(value, earlier?.copy);
      this.#seen.set(name, { original: value, copy: safe[name] });
    }
    const mayReuse = isFirst || output === this.#last || this.#seen.size > 0;
    this.#last = mayReuse ? output : undefined;
    if (!mayReuse) this.#seen = undefined;
    return safe;
  }
}

const guards = new WeakMap<object, ReuseGuard>();

/** A guard lasts as long as its function, so a function that reuses nothing pays for one copy in all. */
export function reuseGuardOf(fn: object): ReuseGuard {
  return getOrInsert(guards, fn, () => new ReuseGuard());
}
