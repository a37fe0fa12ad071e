import { cpSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { type JobOptions, type JobResult, readJsonl, runJob, tempDir } from "./jobs.ts";

/** Each function notes its calls in `calls.log`, and fails on the ids that `FAIL_<STAGE>` lists. */
export const FAILING_STAGES = `
import { appendFileSync } from "node:fs";
const fails = (stage, id) => (process.env["FAIL_" + stage] ?? "").split(",").includes(String(id));
function check(stage, row) {
  appendFileSync(new URL("calls.log", import.meta.url), stage + " " + row.id + "\\n");
  if (fails(stage, row.id)) throw new Error(stage + " is down " + (process.env.NOTE ?? ""));
  return row;
}
export const a = (row) => check("A", row);
export const b = (row) => check("B", row);
export const c = (row) => check("C", row);
export function* parts(row) {
  for (const part of [0, 1, 2]) {
    if (fails("PARTS", row.id + "." + part)) throw new Error("no more parts");
    yield { id: row.id, part };
  }
}
export function* batches(table) {
  for (const { id, part } of parts(table.get(0))) yield { id: [Number(id)], part: [part] };
}`;

export const SKIP = { action: "skip", deadLetter: "rejected" } as const;

export function failing(name: "a" | "b" | "c", more: object = { onError: SKIP }) {
  return { name, map: { module: "stages.mjs", export: name }, ...more };
}

export function rowsUpTo(count: number, splits = 1) {
  return { name: "rows", read: { format: "range", count, splits } } as const;
}

export function idsIn(...path: string[]): number[] {
  return readJsonl<{ id: number }>(...path)
    .map(({ id }) => id)
    .sort((a, b) => a - b);
}

/** Each letter's stage and row, such as `a 3`. */
export function lettersIn(dir: string): string[] {
  return readJsonl<{ stage: string; row: number }>(dir, "rejected")
    .map(({ stage, row }) => `${stage} ${row}`)
    .sort();
}

export async function succeed(options: JobOptions): Promise<JobResult> {
  const result = await runJob({ ...options, files: { "stages.mjs": FAILING_STAGES, ...options.files } });
  expect(result.code, result.stderr).toBe(0);
  return result;
}

/** Runs the manifest that is in `dir`, unless `options` give another. */
export async function redrive(dir: string, options: JobOptions = {}) {
  const result = await runJob({ dir, command: "redrive", ...options });
  const { redrive: report } = result.status as { redrive?: { notFed: { reason: string; rows: number }[] } };
  return { ...result, report, reasons: report?.notFed.map(({ reason, rows }) => `${reason} ${rows}`) };
}

/** The job as another machine would have it, without its state. */
export function copyOf(dir: string): string {
  const copy = tempDir();
  cpSync(dir, copy, { recursive: true });
  rmSync(join(copy, ".headrace"), { recursive: true });
  return copy;
}

export function leftoversIn(dir: string): string[] {
  const names = readdirSync(dir, { recursive: true, encoding: "utf8" });
  return names.filter((name) => /_writers|_staging|^rejected\/[_.]/.test(name));
}
