import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pick, type Random, seeded } from "../simulator/clock.ts";
import { type JobOptions, readJsonl, runJob, startJob, tempDir } from "../support/jobs.ts";

const OUTPUTS = ["sums", "labels", "rejected"];
const FAULTS = {
  s3: ["worker", "worker", "executor", "driver", "partitions", "partitions", "damage"],
  // Most partitions are out of reach in memory, and are lost with their executor.
  direct: ["worker", "executor", "drain", "driver", "executor", "partitions"],
} as const;
/** So little that partitions go both ways. */
const MEMORY_LIMIT = "300Ki";

export type Fault = (typeof FAULTS)[keyof typeof FAULTS][number];
export type Rows = Record<string, string[]>;
type Job = ReturnType<typeof startJob>;

export interface Chaos {
  /** The size of the source. */
  ids: number;
  transport?: keyof typeof FAULTS;
  spec?: JobOptions["spec"];
}

/** Expansion, a filter whose small outputs are coalesced into batches, a fan-out, bad rows and two sinks. */
function jobOf({ ids, spec, transport }: Chaos): JobOptions {
  const fn = (name: string) => ({ module: "pipeline.mjs", export: name });
  return {
    stages: [
      { name: "ids", read: { format: "range", count: ids, splits: Math.ceil(ids / 25) } },
      { name: "expand", flatMap: fn("expand") },
      { name: "keep", filter: fn("keep") },
      { name: "checksum", mapBatches: { ...fn("Checksum"), batchSize: 32 }, resources: { gpu: 1 } },
      { name: "sums", write: { format: "jsonl", path: "sums" } },
      {
        name: "label",
        inputs: ["expand"],
        map: fn("label"),
        onError: { action: "skip", deadLetter: "rejected" },
      },
      { name: "labels", write: { format: "jsonl", path: "labels" } },
    ],
    spec: {
      scheduling: { bufferLimit: "4Mi", partitionSize: "200Ki" },
      storage: { transport, memoryLimit: MEMORY_LIMIT },
      ...spec,
    },
    files: { "pipeline.mjs": readFileSync(new URL("pipeline.mjs", import.meta.url)) },
    args: ["--cpus", "2", "--gpus", "2", "--executors", "2"],
  };
}

/** What a plain listing of each output shows. A dead letter's error names the folder that the job ran in. */
function rowsIn(dir: string): Rows {
  const lines = (output: string) =>
    readJsonl(dir, output).map((row) => JSON.stringify(row).replaceAll(dir, ""));
  return Object.fromEntries(OUTPUTS.map((output) => [output, lines(output).sort()]));
}

export async function cleanRun(chaos: Chaos): Promise<Rows> {
  const { code, stderr, dir } = await runJob(jobOf(chaos));
  assert.equal(code, 0, stderr);
  return rowsIn(dir);
}

/** Runs the job to its end under faults, running the same command again whenever the driver is killed. */
export async function chaosRun(
  chaos: Chaos,
  seed: number,
  most: number,
): Promise<{ rows: Rows; faults: Fault[] }> {
  const random = seeded(seed);
  const dir = tempDir();
  const faults: Fault[] = [];
  const kinds = FAULTS[chaos.transport ?? "s3"];
  for (;;) {
    const job = startJob({ ...jobOf(chaos), dir });
    let isRunning = true;
    const done = job.done.finally(() => (isRunning = false));
    // Faults follow the job's progress and not the clock, so a slow machine gets as many as a fast one.
    for (let next = journalPosition(dir) + 3; isRunning && faults.length < most; await sleep(20)) {
      if (journalPosition(dir) < next) continue;
      const fault = kinds[(faults.length + seed) % kinds.length]!;
      if (!inject(fault, job, random)) continue;
      faults.push(fault);
      if (fault === "driver") break;
      next = journalPosition(dir) + 1 + Math.floor(random() * 8);
    }
    const { code, stderr, status } = await done;
    if (code === null) continue;
    assert.equal(code, 0, `Seed ${seed}, after ${faults.join(", ")}:\n${stderr}`);
    assert(status.buffer!.peakBytes <= status.buffer!.limitBytes, `Seed ${seed} passed the cap`);
    return { rows: rowsIn(dir), faults };
  }
}

function journalPosition(dir: string): number {
  const folder = join(dir, ".headrace/test/journal");
  return Math.max(0, ...(existsSync(folder) ? readdirSync(folder) : []).map((name) => parseInt(name) || 0));
}

/** False if there was nothing to strike. */
function inject(fault: Fault, job: Job, random: Random): boolean {
  try {
    if (fault === "partitions" || fault === "damage") return spoil(fault, job.dir, random);
    const processes =
      fault === "driver"
        ? [job]
        : job.descendants().filter(({ depth }) => depth === (fault === "worker" ? 2 : 1));
    // Once the output shows, running the command again would be a new run.
    if (fault === "driver" && existsSync(join(job.dir, "sums/_SUCCESS"))) return false;
    const signal = fault === "drain" ? "SIGTERM" : "SIGKILL";
    return processes.length > 0 && process.kill(pick<{ pid: number }>(random, processes).pid, signal);
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes((error as NodeJS.ErrnoException).code!)) return false;
    throw error;
  }
}

function spoil(fault: "partitions" | "damage", dir: string, random: Random): boolean {
  const folder = join(dir, ".headrace/test/partitions");
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) =>
    name.endsWith(".arrow"),
  );
  if (files.length === 0) return false;
  if (fault === "damage") truncateSync(join(folder, pick(random, files)), 100);
  else
    for (const name of random() < 0.5 ? files : [pick(random, files)])
      rmSync(join(folder, name), { force: true });
  return true;
}
