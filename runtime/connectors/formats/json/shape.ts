import type { Columns } from "../../../data/types/model.ts";
import { MAX_KEYS, MAX_NESTING } from "../../files/limits.ts";

const BOOL = 1;
const INT = 2;
const FLOAT = 4;
const UNSIGNED = 8;
const STRING = 16;
const LIST = 32;
const STRUCT = 64;
const INT64_END = 2n ** 63n;

const SCALARS = new Map([
  [0, "null"],
  [BOOL, "bool"],
  [INT, "int64"],
  [UNSIGNED, "uint64"],
  [INT | UNSIGNED, "uint64"],
  [FLOAT, "float64"],
  [INT | FLOAT, "float64"],
  [STRING, "string"],
]);

/** What `observe` found, besides types. */
export const ROUNDED = 1;
export const TOO_DEEP = 2;

export class TooManyKeys extends Error {}

/** The kinds of value seen at one place in a set of JSON rows. */
export class Shape {
  #kinds = 0;
  #item: Shape | undefined;
  #fields: Map<string, Shape> | undefined;
  #key = "";
  /** The field that followed this one last time, or this object's first: most rows repeat the keys of the one before. */
  #next: Shape | undefined;
  #first: Shape | undefined;

  /** Unless `isExact`, a number past 2^53 is reported as `ROUNDED` and leaves no trace. */
  observe(value: unknown, isExact: boolean, depth = 0): number {
    if (typeof value === "string") this.#kinds |= STRING;
    else if (typeof value === "number") {
      if (Number.isSafeInteger(value)) this.#kinds |= INT;
      else if (!isExact && Math.abs(value) > Number.MAX_SAFE_INTEGER) return ROUNDED;
      else this.#kinds |= FLOAT;
    } else if (typeof value === "boolean") this.#kinds |= BOOL;
    else if (typeof value === "bigint") this.#kinds |= value < INT64_END ? INT : UNSIGNED;
    else if (value !== null) {
      if (depth > MAX_NESTING) return TOO_DEEP;
      return Array.isArray(value)
        ? this.#observeList(value, isExact, depth)
        : this.#observeObject(value as Record<string, unknown>, isExact, depth);
    }
    return 0;
  }

  #observeList(values: unknown[], isExact: boolean, depth: number): number {
    this.#kinds |= LIST;
    const item = (this.#item ??= new Shape());
    let found = 0;
    for (const value of values) found |= item.observe(value, isExact, depth + 1);
    return found;
  }

  #observeObject(object: Record<string, unknown>, isExact: boolean, depth: number): number {
    this.#kinds |= STRUCT;
    let found = 0;
    let previous: Shape | undefined;
    for (const key in object) {
      let field = previous ? previous.#next : this.#first;
      if (!field || field.#key !== key) {
        field = this.#field(key);
        if (previous) previous.#next = field;
        else this.#first = field;
      }
      found |= field.observe(object[key], isExact, depth + 1);
      previous = field;
    }
    return found;
  }

  #field(key: string): Shape {
    const fields = (this.#fields ??= new Map());
    let field = fields.get(key);
    if (!field) {
      fields.set(key, (field = new Shape()));
      field.#key = key;
    }
    return field;
  }

  /** The columns of rows of this shape. One that mixes kinds is left out: a later stage may yet tidy it. */
  columns(declared: Record<string, string>): Columns {
    return this.#entries().flatMap(([name, field]) => {
      const type = Object.hasOwn(declared, name) ? declared[name] : field.#type();
      return type === undefined ? [] : [{ name, type }];
    });
  }

  #entries(): [string, Shape][] {
    if ((this.#fields?.size ?? 0) > MAX_KEYS) throw new TooManyKeys(this.#key);
    return [...(this.#fields ?? [])];
  }

  #type(): string | undefined {
    if (this.#kinds === LIST) {
      const item = this.#item!.#type();
      return item && `list<${item}>`;
    }
    if (this.#kinds !== STRUCT) return SCALARS.get(this.#kinds);
    const fields = this.#entries().map(([key, field]) => [key, field.#type()] as const);
    if (fields.some(([, type]) => type === undefined)) return undefined;
    const spell = (key: string) => (/^[A-Za-z_]\w*$/.test(key) ? key : JSON.stringify(key));
    return `struct<${fields.map(([key, type]) => `${spell(key)}:${type}`).join(",")}>`;
  }
}
