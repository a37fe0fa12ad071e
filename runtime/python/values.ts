import type { Columns, NumericArray, Row, Tensor } from "../arrow/model.ts";
import { type ColumnType, isFloat, parseType } from "../arrow/types.ts";
import { setKey } from "../arrow/values.ts";
import type { Payload } from "./payload.ts";

/**
 * Rows cross as JSON, in which a whole number is an `int` and any other a `float`.
 * What JSON lacks is an object with the key `$`. Its `at` and `size` point into the frame's payload.
 */
type Tagged =
  | { $: "int" | "float" | "decimal"; v: string }
  /** `object` is one that has a key `$` of its own. */
  | { $: "object" | "map"; v: [unknown, unknown][] }
  | { $: "instant"; ms: number; ns: number; as?: "date" | "naive" | "utc" }
  | { $: "bytes"; at: number; size: number }
  | { $: "array"; dtype: keyof typeof ARRAYS; shape: number[]; at: number; size: number };

const ARRAYS = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
};
const DTYPES = Object.keys(ARRAYS) as (keyof typeof ARRAYS)[];
const DAY_MS = 86_400_000;
const DECIMAL = /^-?\d+(\.\d+)?$/;

const rowTypes = new WeakMap<Columns, ColumnType>();

/** JavaScript has one kind of number and Python two, so the column's type decides which a value becomes. */
export function rowToPlain(row: Row, columns: Columns | undefined, payload: Payload): unknown {
  if (columns && !rowTypes.has(columns)) {
    const members = columns.map(({ name, type }) => ({ name, type: parseType(type) }));
    rowTypes.set(columns, { kind: "struct", members });
  }
  return new Encoder(payload, columns !== undefined).encode(row, columns && rowTypes.get(columns));
}

class Encoder {
  readonly #payload: Payload;
  readonly #isTyped: boolean;

  constructor(payload: Payload, isTyped: boolean) {
    this.#payload = payload;
    this.#isTyped = isTyped;
  }

  encode(value: unknown, stored: ColumnType | undefined): unknown {
    const type = stored?.kind === "dictionary" ? stored.value : stored;
    this.#payload.textSize += typeof value === "string" ? value.length : 8;
    switch (typeof value) {
      case "string":
        return type?.kind === "decimal" && DECIMAL.test(value) ? { $: "decimal", v: value } : value;
      case "number":
        return numberToPlain(value, this.#isFloating(type));
      case "bigint":
        return Number.isSafeInteger(Number(value)) ? Number(value) : { $: "int", v: String(value) };
      case "object":
        return value && this.#object(value, type);
      default:
        return value ?? null;
    }
  }

  /** A column that the input lacks was made by the Python stage before, whose integers are bigints. */
  #isFloating(type: ColumnType | undefined): boolean {
    if (type?.kind === "number") return isFloat(type.name);
    return this.#isTyped && type?.kind !== "time" && type?.kind !== "duration";
  }

  #object(value: object, type: ColumnType | undefined): unknown {
    if (Array.isArray(value)) {
      const item = type && "item" in type ? type.item : undefined;
      return value.map((each) => this.encode(each, item));
    }
    if (ArrayBuffer.isView(value)) return this.#array(value as NumericArray);
    if (value instanceof Date) return instantToPlain(value, type);
    if (value instanceof Map) {
      const map = type?.kind === "map" ? type : undefined;
      const v = Array.from(value, ([key, item]) => [
        this.encode(key, map?.key),
        this.encode(item, map?.value),
      ]);
      return { $: "map", v };
    }
    return this.#struct(value as Row, type);
  }

  #struct(value: Row, type: ColumnType | undefined): unknown {
    const members = type?.kind === "struct" ? type.members : [];
    const plain: Row = {};
    Object.keys(value).forEach((key, index) => {
      const member = members[index]?.name === key ? members[index] : members.find(({ name }) => name === key);
      setKey(plain, key, this.encode(value[key], member?.type));
    });
    return Object.hasOwn(plain, "$") ? { $: "object", v: Object.entries(plain) } : plain;
  }

  #array(values: NumericArray): Tagged {
    const place = this.#payload.add([new Uint8Array(values.buffer, values.byteOffset, values.byteLength)]);
    const { shape } = values as Partial<Tensor>;
    const dtype = DTYPES.find((name) => values instanceof ARRAYS[name]) ?? "uint8";
    if (dtype === "uint8" && !shape) return { $: "bytes", ...place };
    return { $: "array", dtype, shape: shape ?? [values.length], ...place };
  }
}

function numberToPlain(value: number, isFloating: boolean): number | Tagged {
  if (Object.is(value, -0)) return { $: "float", v: "-0" };
  const isPlain = Number.isSafeInteger(value)
    ? !isFloating
    : Number.isFinite(value) && !Number.isInteger(value);
  return isPlain ? value : { $: "float", v: String(value) };
}

function instantToPlain(date: Date & { nanoseconds?: number }, type: ColumnType | undefined): Tagged {
  const instant = { $: "instant", ms: date.getTime(), ns: date.nanoseconds ?? 0 } as const;
  if (type?.kind === "date" && instant.ms % DAY_MS === 0) return { ...instant, as: "date" };
  return { ...instant, as: type?.kind === "timestamp" && !type.zone ? "naive" : "utc" };
}

/** Changes `plain` in place. An `int` becomes a bigint, so that a new column of them is int64. */
export function fromPlain(plain: unknown, payload: Uint8Array, base: number): unknown {
  if (typeof plain === "number") return Number.isInteger(plain) ? BigInt(plain) : plain;
  if (typeof plain !== "object" || plain === null) return plain;
  if (Array.isArray(plain)) return plain.map((item) => fromPlain(item, payload, base));
  if ("$" in plain) return fromTagged(plain as Tagged, payload, base);
  const object = plain as Row;
  for (const key in object) object[key] = fromPlain(object[key], payload, base);
  return object;
}

function fromTagged(tagged: Tagged, payload: Uint8Array, base: number): unknown {
  switch (tagged.$) {
    case "int":
      return BigInt(tagged.v);
    case "float":
      return Number(tagged.v.replace("inf", "Infinity"));
    case "decimal":
      return tagged.v;
    case "object":
      return Object.fromEntries(fromPlain(tagged.v, payload, base) as [string, unknown][]);
    case "map":
      return new Map(fromPlain(tagged.v, payload, base) as [unknown, unknown][]);
    case "instant":
      return Object.assign(new Date(tagged.ms), tagged.ns ? { nanoseconds: tagged.ns } : {});
    case "bytes":
      return Buffer.from(payload.buffer, payload.byteOffset + base + tagged.at, tagged.size);
    case "array": {
      const Values = ARRAYS[tagged.dtype];
      const start = payload.byteOffset + base + tagged.at;
      const values = new Values(payload.buffer as ArrayBuffer, start, tagged.size / Values.BYTES_PER_ELEMENT);
      return Object.assign(values, { shape: tagged.shape });
    }
  }
}
