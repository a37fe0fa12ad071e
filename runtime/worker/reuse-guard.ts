import type { Row, Tensor } from "../data/types/model.ts";

interface Seen {
  original: unknown;
  copy: unknown;
}

function isSameMemory(a: unknown, b: unknown): boolean {
  if (!ArrayBuffer.isView(a) || !ArrayBuffer.isView(b)) return a === b;
  return a.buffer === b.buffer && a.byteOffset === b.byteOffset;
}

function bytesOf(view: ArrayBufferView): Buffer {
  return Buffer.from(view.buffer, view.byteOffset, view.byteLength);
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
  if (isSameForm && bytesOf(before).equals(bytesOf(value))) return before;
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
  if (!guards.has(fn)) guards.set(fn, new ReuseGuard());
  return guards.get(fn)!;
}
