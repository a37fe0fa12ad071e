import * as fc from "fast-check";
import { tensor } from "../../../runtime/data/types/tensor.ts";

/** The values at a type's edges, and a source of others, as rows show them. */
export interface Values {
  edges: unknown[];
  others?: fc.Arbitrary<unknown>;
}

const DAY = 86_400_000;
const narrow = (value: bigint) => (Number.isSafeInteger(Number(value)) ? Number(value) : value);

function integers(min: bigint, max: bigint): Values {
  const edges = [min, max, 0n, 1n, 2n ** 53n + 1n].filter((value) => value <= max).map(narrow);
  return { edges, others: fc.bigInt({ min, max }).map(narrow) };
}

const signed = (bits: bigint) => integers(-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n);
const unsigned = (bits: bigint) => integers(0n, 2n ** bits - 1n);
const timesOfDay = (perSecond: bigint) => integers(0n, 86_400n * perSecond - 1n);
/** NumPy takes the lowest int64 for NaT. */
const DURATIONS = integers(1n - 2n ** 63n, 2n ** 63n - 1n);

const floats = (edges: number[], others?: fc.Arbitrary<number>): Values => ({
  edges: [Number.NaN, -0, 0, 2, Infinity, -Infinity, ...edges],
  others,
});

function at(time: string | number, nanoseconds = 0): Date {
  return Object.assign(new Date(time), nanoseconds ? { nanoseconds } : {});
}

const steps = (ms: number) => fc.integer({ min: -90_000, max: 90_000 }).map((count) => at(count * ms));
const precise = (step: number) =>
  fc
    .tuple(fc.integer({ min: -4e12, max: 4e12 }), fc.nat(999_999))
    .map(([ms, ns]) => at(ms, ns - (ns % step)));

/** Python's years are 1 to 9999. */
const DAYS = ["1970-01-01", "1969-12-31", "0001-01-01", "9999-12-31", "+012000-03-01", "-000400-02-29"].map(
  (day) => at(`${day}T00:00Z`),
);
/** Both are 02:30 in Paris, as the clocks go back. */
const REPEATED_HOUR = [at("2021-10-31T00:30Z"), at("2021-10-31T01:30Z")];

export const text = fc.oneof(fc.string(), fc.string({ unit: "binary" }));
const TEXTS = { edges: ["", "null", "007", 'a,"b"\r\n', " é😀\0", "NaN"], others: text };

const bytes = (size?: number) =>
  fc.uint8Array({ minLength: size, maxLength: size ?? 20 }).map((b) => Buffer.from(b));
const BYTES = { edges: [Buffer.of(), Buffer.of(0), Buffer.of(255, 0, 0)], others: bytes() };

const nines = (count: number) => "9".repeat(count);

/** Every type that holds no other. Each way for a value to leave a stage and reach another is tested with these. */
export const VALUE_TABLE: Record<string, Values> = {
  bool: { edges: [true, false] },
  int8: signed(8n),
  int16: signed(16n),
  int32: signed(32n),
  int64: signed(64n),
  uint8: unsigned(8n),
  uint16: unsigned(16n),
  uint32: unsigned(32n),
  uint64: unsigned(64n),
  float16: floats([1.5, -65_504, 2 ** -24, 3 * 2 ** -16]),
  float32: floats([Math.fround(0.1), 2 ** -149, 2 ** 127], fc.float()),
  float64: floats([0.1, Number.MIN_VALUE, Number.MAX_VALUE, 2 ** 63], fc.double()),
  "decimal32<9,3>": { edges: ["0.000", "-0.001", `${nines(6)}.999`] },
  "decimal64<18,0>": { edges: ["0", `-${nines(18)}`] },
  "decimal<38,2>": { edges: ["0.00", "-0.05", "12.30", `${nines(36)}.99`] },
  "decimal256<50,0>": {
    edges: ["0", `-${nines(50)}`],
    others: fc.bigInt({ min: 1n - 10n ** 50n, max: 10n ** 50n - 1n }).map(String),
  },
  string: TEXTS,
  large_string: TEXTS,
  "dictionary<string>": { edges: ["", "red", "grün"] },
  "dictionary<int16>": { edges: [7, -1, 0] },
  binary: BYTES,
  large_binary: BYTES,
  "fixed_binary<3>": { edges: [Buffer.of(0, 0, 0), Buffer.of(255, 1, 0)], others: bytes(3) },
  date32: { edges: [...DAYS, 2n ** 31n - 1n], others: steps(DAY) },
  date64: { edges: DAYS, others: steps(DAY) },
  "time<s>": timesOfDay(1n),
  "time<ms>": timesOfDay(10n ** 3n),
  "time<us>": timesOfDay(10n ** 6n),
  "time<ns>": timesOfDay(10n ** 9n),
  "duration<s>": DURATIONS,
  "duration<ms>": DURATIONS,
  "duration<us>": DURATIONS,
  "duration<ns>": DURATIONS,
  "timestamp<s,Europe/Paris>": {
    edges: [...REPEATED_HOUR, at("1850-01-01T00:00Z"), ...DAYS],
    others: steps(1000),
  },
  "timestamp<ms>": { edges: [at(-1), ...DAYS], others: steps(12_345) },
  "timestamp<us,UTC>": { edges: [at(-1, 999_000), at(9e14, 1000), 2n ** 63n - 1n], others: precise(1000) },
  "timestamp<ns>": { edges: [at(-1, 999_999), at(0), at(9_223_372_036_854, 775_807)], others: precise(1) },
  'timestamp<ns,"+05:30">': { edges: [at(0, 1), at(0)], others: precise(1) },
  "tensor<float16,2>": {
    edges: [tensor(Float32Array.of(2 ** -24, -0), [2]), tensor(Float32Array.of(NaN, 1.5), [2])],
  },
  "tensor<float32,2,3>": {
    edges: [tensor(Float32Array.of(NaN, -0, 0.1, Infinity, 2, 3), [2, 3])],
    others: fc.float32Array({ minLength: 6, maxLength: 6 }).map((values) => tensor(values, [2, 3])),
  },
  "tensor<int64,1>": {
    edges: [tensor(BigInt64Array.of(-(2n ** 63n)), [1]), tensor(BigInt64Array.of(1n), [1])],
  },
  "tensor<uint8,?,2>": {
    edges: [tensor(Uint8Array.of(), [0, 2]), tensor(Uint8Array.of(0, 255), [1, 2])],
    others: fc.nat(3).chain((rows) => bytes(2 * rows).map((b) => tensor(new Uint8Array(b), [rows, 2]))),
  },
  "tensor<float16,?>": { edges: [tensor(Float32Array.of(0.5), [1]), tensor(Float32Array.of(-0, NaN), [2])] },
};
