import { NUMBER_ARRAYS } from "../../data/types/model.ts";

export type AnyFunction = (...args: never[]) => unknown;

export function sourceOf(fn: unknown): string {
  return Function.prototype.toString.call(fn);
}

export function isClass(value: unknown): boolean {
  return typeof value === "function" && /^class\b(?!\s*\()/.test(sourceOf(value));
}

export function isObject(value: unknown): value is object {
  return typeof value === "function" || (typeof value === "object" && value !== null);
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return (
    typeof value === "object" &&
    value !== null &&
    [Object.prototype, null].includes(Object.getPrototypeOf(value))
  );
}

/** A module's exports, as Node or a compiler holds them. */
export function isNamespace(value: unknown): boolean {
  return isObject(value) && (Reflect.get(value, Symbol.toStringTag) === "Module" || "__esModule" in value);
}

/** "an instance of Socket". */
export function describeKind(value: unknown): string {
  if (!isObject(value)) return `a ${typeof value}`;
  const name: unknown = Object.getPrototypeOf(value)?.constructor?.name;
  return typeof name === "string" && name !== ""
    ? `an instance of ${name}`
    : "an object that is not plain data";
}

/** The source of a value that holds no other values, if it is one. */
export function literalOf(value: unknown): string | undefined {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "number") return Object.is(value, -0) ? "-0" : String(value);
  if (typeof value === "boolean" || value == null) return String(value);
  if (typeof value !== "symbol") return undefined;
  const key = Symbol.keyFor(value);
  return key === undefined ? undefined : `Symbol.for(${JSON.stringify(key)})`;
}

const TYPED_ARRAYS: unknown[] = [...Object.values(NUMBER_ARRAYS), Uint8ClampedArray];

/** Source that makes a copy of an object whose content is hidden from `Object.entries`, if it is of a known kind. */
export function copyOf(value: object, of: (inner: unknown, key: string) => string): string | undefined {
  const kind: unknown = Object.getPrototypeOf(value)?.constructor;
  const list = (items: Iterable<unknown>) =>
    `[${Array.from(items, (item, at) => of(item, `[${at}]`)).join(", ")}]`;
  if (kind === Array) return list(value as unknown[]);
  if (kind === Set) return `new Set(${list(value as Set<unknown>)})`;
  if (kind === Map) return `new Map(${list(value as Map<unknown, unknown>)})`;
  if (kind === Date) return `new Date(${(value as Date).getTime()})`;
  if (kind === RegExp) return (value as RegExp).toString();
  if (kind === URL) return `new URL(${JSON.stringify((value as URL).href)})`;
  if (kind === TextEncoder) return "new TextEncoder()";
  if (value instanceof TextDecoder) {
    const { encoding, fatal, ignoreBOM } = value;
    return `new TextDecoder("${encoding}", ${JSON.stringify({ fatal, ignoreBOM })})`;
  }
  if (kind !== Buffer && !TYPED_ARRAYS.includes(kind)) return undefined;
  const { buffer, byteOffset, byteLength, shape } = value as Uint8Array & { shape?: number[] };
  const bytes = `Buffer.from("${Buffer.from(buffer, byteOffset, byteLength).toString("base64")}", "base64")`;
  const copy = kind === Buffer ? bytes : `new ${(kind as AnyFunction).name}(new Uint8Array(${bytes}).buffer)`;
  return shape ? `Object.assign(${copy}, { shape: ${list(shape)} })` : copy;
}
