import { Vector } from "apache-arrow";
import { invalidValue, type FieldPath } from "../types/errors.ts";
import type { Row } from "../types/model.ts";

// In the arrays of values that pass between these modules, `null` is a null, and `undefined` is a
// position where no value is due, such as a member of a struct that is itself null.

const MAX_KEYS = 20_000;
export const MAX_OFFSET = 2 ** 31 - 1;

/** The values under each key of some objects, in the order in which the keys first appear. */
export function valuesByKey(objects: readonly unknown[], where: FieldPath): Map<string, unknown[]> {
  const columns = new Map<string, unknown[]>();
  const blank = Array.from(objects, (object): unknown => (object == null ? undefined : null));
  // Rows nearly always have the same keys in the same order, which spares the look-up.
  const lastKeys: string[] = [];
  const lastColumns: unknown[][] = [];
  for (let row = 0; row < objects.length; row++) {
    const object = objects[row] as Row | null | undefined;
    if (object == null) continue;
    let at = 0;
    for (const key in object) {
      if (lastKeys[at] !== key) {
        if (!columns.has(key)) columns.set(key, blank.slice());
        if (columns.size > MAX_KEYS) throw tooManyKeys(where, row);
        lastKeys[at] = key;
        lastColumns[at] = columns.get(key)!;
      }
      lastColumns[at++]![row] = object[key] ?? null;
    }
  }
  return columns;
}

function tooManyKeys(where: FieldPath, row: number): Error {
  const problem = `has more than ${MAX_KEYS} different keys. Where the keys are data, return a Map.`;
  return invalidValue(where, row, problem);
}

export function isList(value: unknown): value is Iterable<unknown> {
  return Array.isArray(value) || value instanceof Set || value instanceof Vector;
}

/** Whether own keys are all that there is to a value. A promise, a URL or a RegExp would be stored as `{}`. */
export function isRecord(value: unknown): value is Row {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return true;
  const tag = Object.prototype.toString.call(value);
  return (tag === "[object Object]" || tag === "[object Row]") && Object.keys(value).length > 0;
}

interface Flattened {
  items: unknown[];
  offsets: Int32Array;
}

/** The items of some lists, end to end. */
export function flatten(lists: readonly unknown[]): Flattened {
  const items: unknown[] = [];
  const offsets = new Int32Array(lists.length + 1);
  for (let row = 0; row < lists.length; row++) {
    const list = lists[row] as Iterable<unknown> | null | undefined;
    if (Array.isArray(list)) for (let at = 0; at < list.length; at++) items.push(list[at] ?? null);
    else if (list != null) for (const item of list) items.push(item ?? null);
    offsets[row + 1] = items.length;
  }
  return { items, offsets };
}

/** Sets a key that may be `__proto__`, which assignment would take for the prototype. */
export function setKey(object: Row, key: string, value: unknown): void {
  if (key !== "__proto__") object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}
