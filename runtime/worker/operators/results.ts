import type { Row } from "../../data/types/model.ts";
import { JobError } from "../../support/errors.ts";

function describe(value: unknown): string {
  if (value == null) return String(value);
  if (Array.isArray(value)) return "an array";
  if (typeof value !== "object") return `a ${typeof value}`;
  return isIterable(value) || value instanceof Promise || value instanceof Date
    ? `a ${Object.prototype.toString.call(value).slice("[object ".length, -1)}`
    : "a single object";
}

export function isIterable(value: unknown): boolean {
  return (
    typeof value === "object" && value !== null && (Symbol.iterator in value || Symbol.asyncIterator in value)
  );
}

function invalid(message: string): JobError {
  return new JobError("InvalidResult", message);
}

export function checkRow(value: unknown, kind: string): Row {
  if (typeof value === "object" && value !== null) {
    if (value.constructor === Object) return value as Row;
    if (!isIterable(value) && !(value instanceof Promise) && !(value instanceof Date)) return value as Row;
  }
  const problem = `A row is an object such as { name: value }, but the function gave ${describe(value)}.`;
  if (kind !== "map") throw invalid(problem);
  if (value == null) throw invalid(`${problem} Return the row; to drop rows, use filter or flatMap.`);
  throw invalid(isIterable(value) ? `${problem} To give several rows, use flatMap.` : problem);
}

export function checkSequence(value: unknown): true {
  if (isIterable(value)) return true;
  throw invalid(
    `A flatMap function returns an array of rows or yields them, but this one gave ${describe(value)}. ` +
      "Return [] for no rows.",
  );
}

/** An array from a `mapBatches` function is several batches, so an array of rows would be misread. */
export function checkNotRows(value: unknown): void {
  const first: unknown = Array.isArray(value) ? value[0] : undefined;
  if (first?.constructor !== Object || Object.values(first).every(isIterable)) return;
  throw invalid(
    "A mapBatches function gives an Arrow table or { column: values }, but this one gave an array of rows. " +
      "Give an array for each column, or use map or flatMap.",
  );
}
