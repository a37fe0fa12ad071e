// The arithmetic of one executor's slots.
import { sumOf } from "../../support/iterables.ts";
import type { WaitReason } from "../model/events.ts";
import { type Executor, type Needs, type Stage, WHOLE, type Worker } from "../model/stage.ts";

/** A stage that asks for nothing still needs a bound on its processes. */
const FREE_WORKERS_PER_CPU = 2;

export function devicesOf({ gpu }: Needs): number[] {
  return Array.from({ length: Math.ceil(gpu / WHOLE) }, (_, index) => Math.min(WHOLE, gpu - index * WHOLE));
}

function offered({ custom }: Needs, name: string): number {
  return Object.hasOwn(custom, name) ? custom[name]! : 0;
}

/** Tolerates the rounding of fractions such as 0.1. */
function timesIn(supply: number, need: number): number {
  return need > 0 ? Math.floor(supply / need + 1e-9) : Infinity;
}

/** How many workers an empty executor holds. */
export function workersIn(slots: Needs, needs: Needs): number {
  const devices = devicesOf(slots);
  const onGpus =
    needs.gpu < WHOLE
      ? devices.reduce((total, size) => total + timesIn(size, needs.gpu), needs.gpu > 0 ? 0 : Infinity)
      : Math.floor(Math.floor(slots.gpu / WHOLE) / Math.ceil(needs.gpu / WHOLE));
  const most = Math.min(
    timesIn(slots.cpu, needs.cpu),
    onGpus,
    timesIn(slots.memory, needs.memory),
    ...Object.entries(needs.custom).map(([name, amount]) => timesIn(offered(slots, name), amount)),
  );
  return most < Infinity ? most : FREE_WORKERS_PER_CPU * Math.max(1, Math.ceil(slots.cpu / WHOLE));
}

/** The CPU of a paused attempt is free only for stages downstream of it, unless `borrowAny` is set. */
export function hasCpu(executor: Executor, stage: Stage, borrowAny = false): boolean {
  if (stage.needs.cpu === 0) return true;
  let taken = executor.activeCpu;
  if (!borrowAny) for (const [lender, cpu] of executor.lentCpu) if (!lender.below.has(stage)) taken += cpu;
  return taken + stage.needs.cpu <= executor.slots.cpu;
}

/** What the executor lacks for one more worker of the stage, CPU aside. */
export function lackOfHeld(executor: Executor, { needs }: Stage): WaitReason | undefined {
  if (!needs.holds) return undefined;
  if (!chooseDevices(executor, needs, false)) return "NoGpu";
  if (needs.memory > 0 && executor.usedMemory + needs.memory > executor.slots.memory) return "NoMemory";
  for (const [name, amount] of Object.entries(needs.custom)) {
    const free = offered(executor.slots, name) - (executor.usedCustom.get(name) ?? 0);
    if (timesIn(free, amount) < 1) return "NoCustomResource";
  }
  return undefined;
}

/** What the executor lacks for one more worker of the stage. */
export function lack(executor: Executor, stage: Stage, borrowAny = false): WaitReason | undefined {
  if (executor.state !== "active") return "NoExecutor";
  const lacking = lackOfHeld(executor, stage);
  if (lacking) return lacking;
  if (stage.needs.cpu > 0) return hasCpu(executor, stage, borrowAny) ? undefined : "NoCpu";
  if (stage.needs.holds || borrowAny) return undefined;
  const present = [...executor.workers].filter((worker) => worker.stage === stage).length;
  return present < workersIn(executor.slots, stage.needs) ? undefined : "NoCpu";
}

/** Fractions spread over the devices, or `pack` onto the fullest that fits, to keep others whole. */
export function chooseDevices({ devices }: Executor, { gpu }: Needs, pack: boolean): number[] | undefined {
  if (gpu === 0) return [];
  const wanted = Math.ceil(gpu / WHOLE);
  const fitting = [...devices.keys()].filter((index) => devices[index]! >= Math.min(gpu, WHOLE));
  fitting.sort((a, b) => (pack ? 1 : -1) * (devices[a]! - devices[b]!));
  return fitting.length >= wanted ? fitting.slice(0, wanted) : undefined;
}

/** Takes (1) or returns (-1) all that a worker holds but CPU. */
export function hold(executor: Executor, needs: Needs, gpus: number[], sign: 1 | -1): void {
  if (!needs.holds) return;
  for (const index of gpus) executor.devices[index]! -= sign * Math.min(needs.gpu, WHOLE);
  executor.usedMemory += sign * needs.memory;
  for (const [name, amount] of Object.entries(needs.custom)) {
    executor.usedCustom.set(name, (executor.usedCustom.get(name) ?? 0) + sign * amount);
  }
}

export function setCpu(worker: Worker, use: Worker["cpu"]): void {
  const { executor, stage } = worker;
  const change = (kind: Worker["cpu"]) =>
    stage.needs.cpu * (Number(use === kind) - Number(worker.cpu === kind));
  executor.activeCpu += change("active");
  const lent = (executor.lentCpu.get(stage) ?? 0) + change("lent");
  if (lent > 0) executor.lentCpu.set(stage, lent);
  else executor.lentCpu.delete(stage);
  worker.cpu = use;
}

/** The GPUs of an executor that are computing. */
export function busyGpu({ slots, workers }: Executor): number {
  if (slots.gpu === 0) return 0;
  return sumOf(workers, ({ attempts, cpu, stage }) =>
    attempts.length > 0 && cpu === "active" ? stage.needs.gpu : 0,
  );
}
