import { existsSync, readdirSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { TEMP_PREFIX } from "../../runtime/storage/local/write.ts";
import { pick, type Random } from "../simulator/clock.ts";
import type { startJob } from "../support/jobs.ts";

export const FAULTS = {
  s3: ["worker", "worker", "executor", "driver", "partitions", "partitions", "damage"],
  // Most partitions are out of reach in memory, and are lost with their executor.
  direct: ["worker", "executor", "drain", "driver", "executor", "partitions"],
} as const;

export type Transport = keyof typeof FAULTS;
/** `commit`: a driver that was set up for it has killed itself at a step of its commit. */
export type Fault = (typeof FAULTS)[Transport][number] | "commit";
export type Job = ReturnType<typeof startJob>;

/** False if there was nothing to strike. */
export function inject(fault: Fault, job: Job, random: Random): boolean {
  try {
    if (fault === "partitions" || fault === "damage") return spoil(fault, job.dir, random);
    const processes =
      fault === "driver"
        ? [job]
        : job.descendants().filter(({ depth }) => depth === (fault === "worker" ? 2 : 1));
    const signal = fault === "drain" ? "SIGTERM" : "SIGKILL";
    return processes.length > 0 && process.kill(pick<{ pid: number }>(random, processes).pid, signal);
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes((error as NodeJS.ErrnoException).code!)) return false;
    throw error;
  }
}

function spoil(fault: "partitions" | "damage", dir: string, random: Random): boolean {
  const folder = join(dir, ".headrace/test/partitions");
  // A file that is still being written has a temporary name with the same ending.
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter(
    (name) => name.endsWith(".arrow") && !name.includes(TEMP_PREFIX),
  );
  if (files.length === 0) return false;
  if (fault === "damage") truncateSync(join(folder, pick(random, files)), 100);
  else
    for (const name of random() < 0.5 ? files : [pick(random, files)])
      rmSync(join(folder, name), { force: true });
  return true;
}

export function hasOutput(dir: string): boolean {
  return readdirSync(dir).some((name) => existsSync(join(dir, name, "_SUCCESS")));
}
