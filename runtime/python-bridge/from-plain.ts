import { tensorView } from "../data/convert/read.ts";
import { setKey } from "../data/convert/values.ts";
import type { ColumnType } from "../data/types/column-type.ts";
import { NUMBER_ARRAYS, type Row } from "../data/types/model.ts";
import { DAY_MS, ticksIn, ticksToDate } from "../data/types/scalars.ts";
import { TypedValue } from "../data/types/typed-value.ts";
import { memberType, plainType, type Tagged } from "./values.ts";

/** The type of the input at a value's place. */
type Hint = ColumnType | undefined;
type Pairs = [unknown, unknown][];
type Of<Tag> = Extract<Tagged, { $: Tag }>;

const DATE: ColumnType = { kind: "date", bits: 32 };
const UUID: ColumnType = { kind: "fixed_binary", size: 16 };
const DAY_NANOS = BigInt(DAY_MS) * 1_000_000n;

/** Turns what Python sent into a row's values. Its attachments start at `base` in `payload`. */
export class Decoder {
  readonly #payload: Uint8Array;
  readonly #base: number;

  constructor(payload: Uint8Array, base: number) {
    this.#payload = payload;
    this.#base = base;
  }

  /** Changes `plain` in place. An `int` becomes a bigint, so that a new column of them is int64. */
  decode(plain: unknown, stored: Hint): unknown {
    if (typeof plain === "number") return Number.isInteger(plain) ? BigInt(plain) : plain;
    if (typeof plain !== "object" || plain === null) return plain;
    const hint = plainType(stored);
    if (Array.isArray(plain)) return this.#list(plain, hint);
    if ("$" in plain) return this.#tagged(plain as Tagged, hint);
    if (hint?.kind === "map") return this.#dict(Object.entries(plain), hint);
    const object = plain as Row;
    let at = 0;
    for (const key in object) {
      const value = object[key];
      object[key] = this.decode(value, typeof value === "object" ? memberType(hint, key, at) : undefined);
      at++;
    }
    return object;
  }

  #list(items: unknown[], hint: Hint): unknown {
    // A map whose keys Python cannot hash came as a list of pairs.
    const isMap = hint?.kind === "map" && isNested(hint.key) && items.every(isPair);
    if (isMap) return this.#map(items as Pairs, hint);
    const item = hint && "item" in hint ? hint.item : undefined;
    return items.map((each) => this.decode(each, item));
  }

  #map(pairs: Pairs, hint: Hint): Map<unknown, unknown> {
    const type = hint?.kind === "map" ? hint : undefined;
    return new Map(
      pairs.map(([key, value]) => [this.decode(key, type?.key), this.decode(value, type?.value)]),
    );
  }

  /** A dict with text keys is a struct, unless the input has a map and the values are of one kind. */
  #dict(pairs: Pairs, hint: Hint): unknown {
    if (hint?.kind === "map") {
      const kinds = new Set(pairs.map(([, value]) => kindOf(value)));
      kinds.delete(undefined);
      if (kinds.size <= 1) return this.#map(pairs, hint);
    }
    const object: Row = {};
    for (const [at, [key, value]] of (pairs as [string, unknown][]).entries()) {
      setKey(object, key, this.decode(value, memberType(hint, key, at)));
    }
    return object;
  }

  #tagged(tagged: Tagged, hint: Hint): unknown {
    switch (tagged.$) {
      case "int":
        return BigInt(tagged.v);
      case "float":
        return Number(tagged.v.replace("inf", "Infinity"));
      case "decimal":
        return tagged.v;
      case "uuid":
        if (hint?.kind === "string") return tagged.v;
        return new TypedValue(Buffer.from(tagged.v.replaceAll("-", ""), "hex"), UUID, tagged.v);
      case "object":
        return this.#dict(tagged.v, hint);
      case "map":
        return this.#map(tagged.v, hint);
      case "temporal":
        return tagged.kind === "time" || tagged.kind === "duration"
          ? ticksOf(tagged, hint)
          : instantOf(tagged);
      case "bytes":
        return Buffer.from(
          this.#payload.buffer,
          this.#payload.byteOffset + this.#base + tagged.at,
          tagged.size,
        );
      case "array":
        return this.#array(tagged);
      case "instant":
        throw new Error("Only the bridge sends instants.");
    }
  }

  #array({ dtype, shape, at, size }: Of<"array">): unknown {
    const Values = NUMBER_ARRAYS[dtype];
    const start = this.#payload.byteOffset + this.#base + at;
    const values = new Values(this.#payload.buffer as ArrayBuffer, start, size / Values.BYTES_PER_ELEMENT);
    return tensorView(values, dtype, 0, shape);
  }
}

function isNested({ kind }: ColumnType): boolean {
  return ["list", "fixed_list", "struct", "map", "tensor"].includes(kind);
}

function isPair(item: unknown): boolean {
  return Array.isArray(item) && item.length === 2;
}

function kindOf(plain: unknown): string | undefined {
  if (plain === null) return undefined;
  if (typeof plain !== "object") return typeof plain;
  const tag = (plain as Partial<Tagged>).$;
  // An instant beyond the range of a Date travels as an integer.
  if (tag === "int" || tag === "float" || tag === "temporal") return "number";
  return "object";
}

/** A time of day or a duration. */
function ticksOf({ kind, unit, v }: Of<"temporal">, hint: Hint): unknown {
  const nanos = BigInt(v);
  const kept = hint?.kind === kind && "unit" in hint ? ticksIn(nanos, "ns", hint.unit) : undefined;
  return kept ?? new TypedValue(ticksIn(nanos, "ns", unit), { kind: kind as "time" | "duration", unit });
}

/** A `Date` takes the input's type, and is otherwise a timestamp in UTC. Stored runs and sinks rely on that. */
function instantOf({ kind, unit, v }: Of<"temporal">): unknown {
  const nanos = BigInt(v);
  const date = ticksToDate(nanos, "ns");
  if (typeof date !== "bigint") return date;
  if (kind === "date") return new TypedValue(nanos / DAY_NANOS, DATE);
  return new TypedValue(ticksIn(nanos, "ns", unit), { kind: "timestamp", unit });
}
