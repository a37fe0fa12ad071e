import { expect } from "vitest";
import type { JobSpecInput } from "../../../runtime/spec/schema/job.ts";
import type { JobStatus } from "../../../runtime/spec/schema/status.ts";
import { readRows } from "./bucket.ts";

export const ROWS = 8;

export const NUMBERS: JobSpecInput["stages"][number] = {
  name: "numbers",
  read: { format: "range", count: ROWS, splits: ROWS },
};

/** A module that marks each row with its version and its pod, after running `first`. */
export function work(version: number, first = ""): string {
  return `export default async (row, ctx) => {
    const waitFor = async (url) => {
      while (!(await ctx.open(url).size().then(() => true, () => false))) await new Promise((wake) => setTimeout(wake, 300));
    };
    ${first};
    return { ...row, version: ${version}, pod: process.env.HEADRACE_POD_NAME, mode: process.env.MODE ?? "" };
  };`;
}

export interface WorkRow {
  id: number;
  version: number;
  pod: string;
  mode: string;
}

/** In order of id. Checks that each was written once. */
export async function rowsIn<Row extends { id: number } = WorkRow>(folder: string): Promise<Row[]> {
  const rows = (await readRows<Row>(folder)).sort((a, b) => a.id - b.id);
  expect(rows.map(({ id }) => id)).toEqual(Array.from({ length: ROWS }, (_, id) => id));
  return rows;
}

export const hasFinished = (stage: string, tasks: number) => (status: JobStatus) =>
  (status.stages?.find(({ name }) => name === stage)?.tasks.finished ?? 0) >= tasks;
