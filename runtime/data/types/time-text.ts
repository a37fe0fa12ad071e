import { DAY_MS, dateToTicks, formatDate, parseDate, type PreciseDate, ticksToDate } from "./scalars.ts";

// ISO 8601 for what a `Date` cannot hold: a time of day, and any year that 64 bits can count to.

/** The calendar repeats every 400 years. */
const CYCLE_YEARS = 400n;
const CYCLE_NANOS = 146_097n * BigInt(DAY_MS) * 1_000_000n;
const LONG_YEAR = /^([+-]\d{6,12})(-.*)$/;
const CLOCK = /^\d\d:\d\d(:\d\d(\.\d{1,9})?)?$/;

/** As `toISOString`, with nine digits of fraction and no zone. */
export function formatInstant(nanos: bigint): string {
  const cycles = nanos / CYCLE_NANOS;
  const near = formatDate(ticksToDate(nanos % CYCLE_NANOS, "ns") as PreciseDate);
  const year = BigInt(near.slice(0, 4)) + cycles * CYCLE_YEARS;
  const digits = String(year < 0n ? -year : year).padStart(6, "0");
  return `${year < 0n ? "-" : "+"}${digits}${near.slice(4, -1).padEnd(25, "0")}`;
}

/** Nanoseconds since 1970. A year outside 0 to 9999 has a sign and at least six digits. */
export function parseInstant(text: string): bigint | undefined {
  const [, long, rest] = LONG_YEAR.exec(text) ?? [];
  const year = long === undefined ? undefined : 2000n + (BigInt(long) % CYCLE_YEARS);
  const date = parseDate(year === undefined ? text : `${year}${rest}`);
  const nanos = date && dateToTicks(date, "ns");
  if (nanos === undefined || year === undefined) return nanos;
  return nanos + ((BigInt(long!) - year) / CYCLE_YEARS) * CYCLE_NANOS;
}

/** Nanoseconds since midnight. */
export function parseClock(text: string): bigint | undefined {
  return CLOCK.test(text) && !text.startsWith("24") ? parseInstant(`1970-01-01T${text}`) : undefined;
}
