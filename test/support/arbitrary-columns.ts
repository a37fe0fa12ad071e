import * as fc from "fast-check";
import { tensor } from "../../runtime/arrow/tensor-value.ts";
import { formatType, parseType } from "../../runtime/arrow/types.ts";

/** A type string, and the values that rows show for it. */
export interface Typed {
  type: string;
  value: fc.Arbitrary<unknown>;
}

const few = { maxLength: 3 };
const narrow = (value: bigint) => (Number.isSafeInteger(Number(value)) ? Number(value) : value);
const integer = (min: bigint, max: bigint) => fc.bigInt({ min, max }).map(narrow);
const bytes = (size?: number) =>
  fc.uint8Array({ minLength: size, maxLength: size ?? 20 }).map((b) => Buffer.from(b));
const date = (step: number) =>
  fc.integer({ min: -90_000, max: 90_000 }).map((steps) => new Date(steps * step));
const text = fc.oneof(fc.string(), fc.string({ unit: "binary" }));
const floats = (size: number) => fc.float32Array({ minLength: size, maxLength: size });

export const names = fc.constantFrom("a", "b", "c d", "", 'é,<>:"', "__proto__", "toString");

const SCALARS: Record<string, fc.Arbitrary<unknown>> = {
  bool: fc.boolean(),
  int8: integer(-128n, 127n),
  uint16: integer(0n, 65_535n),
  int32: integer(-(2n ** 31n), 2n ** 31n - 1n),
  int64: integer(-(2n ** 63n), 2n ** 63n - 1n),
  uint64: integer(0n, 2n ** 64n - 1n),
  float16: fc.constantFrom(0, -0, 1.5, -65_504, 2 ** -24, 3 * 2 ** -16, Infinity, Number.NaN),
  float32: fc.float(),
  float64: fc.double(),
  string: text,
  large_string: text,
  "dictionary<string>": fc.constantFrom("", "red", "grün"),
  binary: bytes(),
  large_binary: bytes(),
  "fixed_binary<3>": bytes(3),
  date32: date(86_400_000),
  date64: date(86_400_000),
  "time<ms>": integer(0n, 86_399_999n),
  "time<us>": integer(0n, 86_399_999_999n),
  "duration<ns>": integer(-(2n ** 62n), 2n ** 62n),
  "timestamp<s,Europe/Paris>": date(1000),
  "timestamp<ns>": fc
    .tuple(date(12_345), fc.integer({ min: 1, max: 999_999 }))
    .map(([at, nanoseconds]) => Object.assign(at, { nanoseconds })),
  "decimal<38,2>": fc.constantFrom("0.00", "-0.05", "12.30", `${"9".repeat(36)}.99`),
  "decimal256<50,0>": fc.bigInt({ min: 1n - 10n ** 50n, max: 10n ** 50n - 1n }).map(String),
  "tensor<float32,2,3>": floats(6).map((values) => tensor(values, [2, 3])),
  "tensor<uint8,?,2>": fc
    .nat(3)
    .chain((rows) => bytes(2 * rows).map((b) => tensor(new Uint8Array(b), [rows, 2]))),
};

export function orNull(value: fc.Arbitrary<unknown>): fc.Arbitrary<unknown> {
  return fc.option(value, { freq: 4 });
}

export function recordOf(members: [string, Typed][]): fc.Arbitrary<Record<string, unknown>> {
  return fc
    .tuple(...members.map(([, { value }]) => value))
    .map((values) => Object.fromEntries(members.map(([name], at) => [name, values[at]])));
}

function nullable({ type, value }: Typed): Typed {
  return { type, value: orNull(value) };
}

export function membersOf(typed: fc.Arbitrary<Typed>): fc.Arbitrary<[string, Typed][]> {
  return fc.uniqueArray(fc.tuple(names, typed), { ...few, minLength: 1, selector: ([name]) => name });
}

function typed(depth: number): fc.Arbitrary<Typed> {
  const scalar = fc.constantFrom(...Object.entries(SCALARS).map(([type, value]) => ({ type, value })));
  if (depth === 0) return scalar;
  const inner = typed(depth - 1);
  const member = fc.oneof(
    inner.map(nullable),
    inner.map(({ type, value }) => ({ type: `${type} not null`, value })),
  );
  return fc.oneof(
    { arbitrary: scalar, weight: 4 },
    member.map(({ type, value }) => ({ type: `list<${type}>`, value: fc.array(value, few) })),
    member.map(({ type, value }) => ({ type: `large_list<${type}>`, value: fc.array(value, few) })),
    member.map(({ type, value }) => ({ type: `fixed_list<${type},2>`, value: fc.tuple(value, value) })),
    member.map(({ type, value }) => ({
      type: `map<string,${type}>`,
      value: fc.array(fc.tuple(text, value), few).map((entries) => new Map(entries)),
    })),
    membersOf(member).map((members) => ({
      type: `struct<${members.map(([name, { type }]) => `${JSON.stringify(name)}:${type}`).join(", ")}>`,
      value: recordOf(members),
    })),
  );
}

export const anyType = typed(2).map(({ type, value }) => ({ type: formatType(parseType(type)), value }));

/** Columns of any types, and rows that fit them. */
export const anyRows = membersOf(anyType.map(nullable)).chain((members) =>
  fc.record({
    columns: fc.constant(members.map(([name, { type }]) => ({ name, type }))),
    rows: fc.array(recordOf(members), { minLength: 1, maxLength: 20, size: "max" }),
  }),
);
