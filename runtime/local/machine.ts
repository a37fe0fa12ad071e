import { readdirSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { GiB, MiB } from "../support/units.ts";

const MAX_DEFAULT_BUFFER = 8 * GiB;

/** What this machine offers to a local run. */
export interface Machine {
  cpus: number;
  memory: number;
  /** The visible GPUs, as `CUDA_VISIBLE_DEVICES` names them. */
  devices: string[];
}

export function thisMachine(env: NodeJS.ProcessEnv): Machine {
  return {
    cpus: availableParallelism(),
    memory: Math.min(totalmem(), process.constrainedMemory() || Infinity),
    devices: env.CUDA_VISIBLE_DEVICES === undefined ? deviceFiles() : listedDevices(env.CUDA_VISIBLE_DEVICES),
  };
}

/** Partitions in a folder stay in the page cache, so the cap is a share of memory. */
export function defaultBufferLimit({ memory }: Machine): number {
  return Math.min(MAX_DEFAULT_BUFFER, Math.floor(memory / 4 / MiB) * MiB);
}

/** CUDA reads the list up to the first entry that is not a device, such as `-1`. */
export function listedDevices(list: string): string[] {
  const entries = list.split(",").map((entry) => entry.trim());
  const end = entries.findIndex((entry) => !/^(\d+|(GPU|MIG)-.+)$/.test(entry));
  return end < 0 ? entries : entries.slice(0, end);
}

/** CUDA numbers the devices that it can open from 0, whatever their files are called. */
function deviceFiles(): string[] {
  if (process.platform !== "linux") return [];
  return readdirSync("/dev")
    .filter((name) => /^nvidia\d+$/.test(name))
    .map((_, index) => String(index));
}
