import { expect, test } from "vitest";
import type { JobSpecInput } from "../../../runtime/spec/schema/job.ts";
import { startJob } from "../../support/jobs.ts";

type Stages = JobSpecInput["stages"];

const code = `
const never = () => new Promise(() => {});
export const pass = (row) => row;
export const waits = never;
export const blocks = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
export class Model { setup = never; call(row) { return row; } }
export const source = { splits: never, read: () => [] };`;

const fn = (name: string) => ({ module: "stages.js", export: name });
const ids = { name: "ids", read: { format: "range", count: 1 } } as const;
const save = { name: "save", write: { format: "jsonl", path: "out" } } as const;

test.each<[string, Stages, RegExp]>([
  [
    "an async call",
    [ids, { name: "a", map: fn("pass") }, { name: "b", map: fn("waits") }, save],
    /no progress for .*A call of stage "b" has not returned\. .*set timeoutSeconds/,
  ],
  [
    "a blocking call",
    [ids, { name: "b", map: fn("blocks") }, save],
    /no progress for .*A call of stage "b" has not returned/,
  ],
  ["a custom sink", [ids, { name: "b", write: fn("waits") }], /A call of stage "b" has not returned\./],
  [
    "a set-up",
    [ids, { name: "b", map: fn("Model") }, save],
    /An instance of stage "ids\+b\+save" has been setting up for/,
  ],
  [
    "a listing",
    [{ name: "b", read: fn("source") }, save],
    /The job has made no progress for .*Stage "b\+save": Waiting for the listing/,
  ],
])("%s that never ends draws a warning", async (_, stages, warning) => {
  const env = { HEADRACE_STALL_SECONDS: "1" };
  const job = startJob({ stages, files: { "stages.js": code }, args: ["--cpus", "1"], env });
  try {
    await job.waitForLog(warning);
  } finally {
    job.kill("SIGINT");
  }
  expect((await job.done).code).toBe(130);
});
