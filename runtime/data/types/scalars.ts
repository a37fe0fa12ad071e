import { util } from "apache-arrow";
import { type NumberName, TIME_UNITS, type TimeUnit, type TypeOf } from "./column-type.ts";
import { NUMBER_ARRAYS, type NumericArray } from "./model.ts";

/** From the lowest value up to one past the highest. All are exact as doubles. */
export const INTEGER_RANGES: Partial<Record<NumberName, [number, number]>> = {
  int8: [-(2 ** 7), 2 ** 7],
  int16: [-(2 ** 15), 2 ** 15],
  int32: [-(2 ** 31), 2 ** 31],
  int64: [-(2 ** 63), 2 ** 63],
  uint8: [0, 2 ** 8],
  uint16: [0, 2 ** 16],
  uint32: [0, 2 ** 32],
  uint64: [0, 2 ** 64],
};

/** Finite values from these magnitudes round to infinity. */
export const FLOAT_LIMITS: Partial<Record<NumberName, number>> = {
  float16: 65520,
  float32: 2 ** 128 - 2 ** 103,
};

const ELEMENTS = new Map<string, NumberName>([
  ...Object.entries(NUMBER_ARRAYS).map(([name, array]) => [array.name, name as NumberName] as const),
  ["Uint16Array", "uint16"],
  ["Float16Array", "float16"],
  ["Uint8ClampedArray", "uint8"],
]);

export function isTypedArray(value: unknown): value is NumericArray & { shape?: number[] } {
  return ArrayBuffer.isView(value) && !(value instanceof DataView);
}

export function elementOf(values: NumericArray): NumberName {
  return ELEMENTS.get(values[Symbol.toStringTag])!;
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** Memory that is not zeroed, at the start of a buffer of its own, so that any typed array can view it. */
export function allocate(bytes: number): Buffer {
  return Buffer.allocUnsafeSlow(bytes);
}

export function narrowInteger(value: bigint): number | bigint {
  const number = Number(value);
  return Number.isSafeInteger(number) ? number : value;
}

export function halfToNumber(bits: number): number {
  return util.uint16ToFloat64(bits);
}

/** Rounds to the nearest half, ties to even. Arrow's own conversion is wrong for subnormal numbers. */
export function numberToHalf(value: number): number {
  if (Number.isNaN(value)) return 0x7e00;
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const size = Math.abs(value);
  if (size >= FLOAT_LIMITS.float16!) return sign | 0x7c00;
  const exponent = Math.max(-14, Math.floor(Math.log2(size)));
  const steps = size / 2 ** (exponent - 10);
  const rounded = steps % 2 === 0.5 ? Math.floor(steps) : Math.round(steps);
  return sign | (((exponent + 14) << 10) + rounded);
}

const NUMERAL = /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i;
const MAX_NUMERAL_CHARS = 400;

/** A numeral as `digits / 10 ** scale`. */
export function parseNumeral(text: string): { digits: bigint; scale: number } | undefined {
  const match = text.length <= MAX_NUMERAL_CHARS ? NUMERAL.exec(text) : null;
  if (!match) return undefined;
  const [, sign, whole, fraction = "", exponent = "0"] = match;
  if (whole! + fraction === "") return undefined;
  return { digits: BigInt(sign! + whole! + fraction), scale: fraction.length - Number(exponent) };
}

/** `text` times `10 ** scale`, if that is a whole number. */
export function scaleNumeral(text: string, scale: number): bigint | undefined {
  const numeral = parseNumeral(text);
  if (!numeral) return undefined;
  const factor = 10n ** BigInt(Math.abs(scale - numeral.scale));
  if (scale >= numeral.scale) return numeral.digits * factor;
  return numeral.digits % factor === 0n ? numeral.digits / factor : undefined;
}

/** The integer that stores `value`, if the type holds it exactly. */
export function toDecimal(value: unknown, { precision, scale }: TypeOf<"decimal">): bigint | undefined {
  if (typeof value !== "string" && typeof value !== "number" && typeof value !== "bigint") return undefined;
  const digits = scaleNumeral(String(value), scale);
  const limit = 10n ** BigInt(precision);
  return digits !== undefined && digits < limit && digits > -limit ? digits : undefined;
}

export function formatDecimal(digits: bigint, scale: number): string {
  if (scale <= 0) return String(digits * 10n ** BigInt(-scale));
  const text = String(digits < 0n ? -digits : digits).padStart(scale + 1, "0");
  return `${digits < 0n ? "-" : ""}${text.slice(0, -scale)}.${text.slice(-scale)}`;
}

/** A `Date` stops at milliseconds, so what is finer travels beside it. */
export type PreciseDate = Date & { nanoseconds?: number };

export const DAY_MS = 86_400_000;
const MAX_DATE_MS = 8_640_000_000_000_000n;
const NANOS_PER_MS = 1_000_000n;
export const NANOS_PER_TICK = { s: 1_000_000_000n, ms: NANOS_PER_MS, us: 1000n, ns: 1n };

/** The same span in another unit, if that holds it exactly. */
export function ticksIn(ticks: bigint, from: TimeUnit, to: TimeUnit): bigint | undefined {
  const nanos = ticks * NANOS_PER_TICK[from];
  return nanos % NANOS_PER_TICK[to] === 0n ? nanos / NANOS_PER_TICK[to] : undefined;
}

/** Like `ticksToDate`, for the days of a date32 or the milliseconds of a date64. */
export function dayToDate(ticks: number | bigint, bits: 32 | 64): Date | bigint {
  const date = new Date(Number(ticks) * (bits === 32 ? DAY_MS : 1));
  return Number.isNaN(date.getTime()) ? BigInt(ticks) : date;
}

/** The ticks themselves when they lie beyond the range of a `Date`, as a stand-in for infinity does. */
export function ticksToDate(ticks: bigint, unit: TimeUnit): PreciseDate | bigint {
  const nanos = ticks * NANOS_PER_TICK[unit];
  const rest = ((nanos % NANOS_PER_MS) + NANOS_PER_MS) % NANOS_PER_MS;
  const ms = (nanos - rest) / NANOS_PER_MS;
  if (ms > MAX_DATE_MS || ms < -MAX_DATE_MS) return ticks;
  const date: PreciseDate = new Date(Number(ms));
  if (rest !== 0n) date.nanoseconds = Number(rest);
  return date;
}

export function dateToTicks(date: PreciseDate, unit: TimeUnit): bigint | undefined {
  const { nanoseconds = 0 } = date;
  if (Number.isNaN(date.getTime()) || !Number.isInteger(nanoseconds)) return undefined;
  return ticksIn(BigInt(date.getTime()) * NANOS_PER_MS + BigInt(nanoseconds), "ns", unit);
}

/** The coarsest unit that holds a date. */
export function unitOf(date: PreciseDate): TimeUnit {
  if (date.nanoseconds) return TIME_UNITS[date.nanoseconds % 1000 === 0 ? 2 : 3];
  return date.getTime() % 1000 === 0 ? "s" : "ms";
}

const ISO_DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.(\d{1,9}))?(Z|[+-]\d\d:?\d\d)?)?$/;

/** Reads ISO 8601. A time without a zone is taken as UTC, never as this machine's. */
export function parseDate(text: string): PreciseDate | undefined {
  const [, day, time = "00:00", seconds = ":00", fraction = "", zone = "Z"] = ISO_DATE.exec(text) ?? [];
  // `Date` would turn 30 February into 2 March.
  if (!day || new Date(day).getUTCDate() !== Number(day.slice(8))) return undefined;
  const nanos = fraction.padEnd(9, "0");
  const date: PreciseDate = new Date(`${day}T${time}${seconds}.${nanos.slice(0, 3)}${zone}`);
  if (Number(nanos.slice(3)) > 0) date.nanoseconds = Number(nanos.slice(3));
  return date;
}

export function formatDate(date: PreciseDate): string {
  const finer = date.nanoseconds ? String(date.nanoseconds).padStart(6, "0") : "";
  return `${date.toISOString().slice(0, -1)}${finer}Z`;
}
