import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { type JobResult, PYTHON, runCli, startJob } from "../../support/jobs.ts";
import { filesUnder } from "./recording.ts";

export type Row = { id: number } & Record<string, unknown>;

export interface Provenance {
  file: string;
  rows: number;
  run: string;
}

export const idsBelow = (end: number, ...without: number[]) =>
  [...Array(end).keys()].filter((id) => !without.includes(id));

export function start(dir: string, job: string) {
  return startJob({ dir, manifest: `${job}.yaml` });
}

export async function succeeded({ done }: { done: Promise<JobResult> }): Promise<JobResult> {
  const result = await done;
  expect(result.code, result.stderr).toBe(0);
  return result;
}

/** The rows of each folder under `dir/folder`, by id, as pyarrow reads them. */
export function readSinks(dir: string, folder = "sinks"): Record<string, Row[]> {
  const args = [join(import.meta.dirname, "read_sinks.py"), join(dir, folder)];
  return JSON.parse(execFileSync(PYTHON, args, { encoding: "utf8" })) as Record<string, Row[]>;
}

/** The ids that the stage with this `tag` has been called for since the folder was restored. */
export function callsOf(dir: string, tag: string): number[] {
  const log = join(dir, "calls.log");
  const lines = existsSync(log) ? readFileSync(log, "utf8").split("\n") : [];
  return lines.filter((line) => line.startsWith(`${tag} `)).map((line) => Number(line.slice(tag.length)));
}

/** The partitions and staged files that are left. */
export function leftovers(dir: string): string[] {
  return Object.keys(filesUnder(dir)).filter((path) => /\/(partitions\/|_staging-)/.test(path));
}

export async function lineageOf(dir: string, sink: string): Promise<Provenance[]> {
  const { code, stdout, stderr } = await runCli(["lineage", sink, "--json"], { cwd: dir });
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout.replaceAll(`${dir}/`, "")) as Provenance[];
}
