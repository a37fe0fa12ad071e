import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import type { JobSpecInput } from "../../../runtime/spec/schema/job.ts";
import { readJsonl, startJob, waitFor, writeFiles } from "../../support/jobs.ts";

const SPLITS = 6;
const ROWS = 60;
const MODULE = `
import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export function make({ id }) {
  appendFileSync("made", process.ppid + "\\n");
  return { id, data: Buffer.alloc(150_000, id) };
}

export class Use {
  async call({ id, data }) {
    writeFileSync("waiting", "");
    while (!existsSync("gate")) await sleep(20);
    return { id, isIntact: data.equals(Buffer.alloc(150_000, id)) };
  }
}`;

interface Variant {
  storage?: JobSpecInput["storage"];
  deterministic?: boolean;
  dir?: string;
}

/** Under the staged policy, every partition has been made by the time that the second stage waits at its gate. */
async function startGated({ storage, deterministic, dir: earlier }: Variant = {}) {
  if (earlier) rmSync(join(earlier, "waiting"));
  const job = startJob({
    stages: [
      { name: "ids", read: { format: "range", count: ROWS, splits: SPLITS } },
      { name: "make", map: { module: "stages.mjs", export: "make" }, deterministic },
      { name: "use", map: { module: "stages.mjs", export: "Use" }, instances: { max: 1 }, fuse: false },
      { name: "save", write: { format: "jsonl", path: "out" } },
    ],
    spec: {
      storage: { transport: "direct", ...storage },
      scheduling: { policy: "staged", partitionSize: "2Mi" },
    },
    files: { "stages.mjs": MODULE },
    args: ["--executors", "2"],
    dir: earlier,
  });
  onTestFinished(() => job.kill());
  const { dir } = job;
  await waitFor(() => existsSync(join(dir, "waiting")));
  /** For each call of the first stage, the process id of its executor. */
  const made = () => readFileSync(join(dir, "made"), "utf8").trim().split("\n").map(Number);
  return {
    ...job,
    made,
    stored() {
      const folder = join(dir, ".headrace/test/partitions");
      const names = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: "utf8" }) : [];
      return names.filter((name) => name.endsWith(".arrow")).length;
    },
    signalProducers(signal: NodeJS.Signals) {
      for (const pid of new Set(made())) process.kill(pid, signal);
    },
    async finish() {
      writeFiles(dir, { gate: "" });
      const { code, stderr } = await job.done;
      expect(code, stderr).toBe(0);
      expect(readJsonl<{ id: number }>(dir, "out").sort((a, b) => a.id - b.id)).toEqual(
        Array.from({ length: ROWS }, (_, id) => ({ id, isIntact: true })),
      );
      return stderr;
    },
  };
}

test("partitions pass between executors without touching storage", async () => {
  const job = await startGated();
  expect(job.stored()).toBe(0);
  await job.finish();
  expect(job.made()).toHaveLength(ROWS);
});

test("what does not fit memoryLimit goes to storage", async () => {
  const job = await startGated({ storage: { memoryLimit: "2Mi" } });
  expect(job.stored()).toBeGreaterThanOrEqual(SPLITS - 2);
  await job.finish();
});

test("the output of a stage that is not deterministic outlives its executors", async () => {
  const job = await startGated({ deterministic: false });
  expect(job.stored()).toBe(SPLITS);
  job.signalProducers("SIGKILL");
  await job.finish();
  expect(job.made()).toHaveLength(ROWS);
});

test("executors that are told to leave spill first, so nothing is made again", async () => {
  const job = await startGated();
  job.signalProducers("SIGTERM");
  await waitFor(() => job.stored() >= SPLITS);
  await job.finish();
  expect(job.made()).toHaveLength(ROWS);
});

test("the partitions of killed executors come back by lineage", async () => {
  const job = await startGated();
  job.signalProducers("SIGKILL");
  expect(await job.finish()).toMatch(/held \d+ partitions?, which lineage will rebuild/);
  expect(job.made().length).toBeGreaterThan(ROWS);
});

test("a run that was interrupted resumes on the other transport", async () => {
  const first = await startGated();
  first.kill("SIGINT");
  await first.done;
  const second = await startGated({ dir: first.dir, storage: { transport: "s3" } });
  expect(second.stored()).toBeGreaterThan(0);
  expect(await second.finish()).toContain("Resuming");
});
