import type { Pool } from "../protocol/plan.ts";
import { count } from "../support/units.ts";
import type { Event } from "./events.ts";
import { onExecutorOfRunLost } from "./faults.ts";
import { adoptInventory, loseInventory } from "./holders.ts";
import { addRunner, isIdle, offer, removeRunner, setPhase, stopInstance } from "./runners.ts";
import { endRun } from "./runs.ts";
import { devicesOf, lackOfHeld, runnersIn, toNeeds, WHOLE } from "./slots.ts";
import { type Executor, fail, type Needs, type Stage, type State } from "./state.ts";

const MAX_SETUP_CRASHES = 10;

type EventOf<Kind extends Event["kind"]> = Extract<Event, { kind: Kind }>;

/** A local run's one pool stands in for every named one. */
export function fitsPool({ pools }: State, { spec, needs }: Stage, pool: string, slots: Needs): boolean {
  const isNamedElsewhere = spec.pool !== undefined && spec.pool !== pool && pools.has(spec.pool);
  return !isNamedElsewhere && runnersIn(slots, needs) > 0;
}

/** The pool that grows for a stage: the first that fits it, and one without GPUs if that will do. */
export function homePool(state: State, stage: Stage): Pool | undefined {
  const fitting = [...state.pools.values()]
    .map(({ spec }) => spec)
    .filter(({ name, slots, max }) => max > 0 && fitsPool(state, stage, name, toNeeds(slots)));
  return fitting.find(({ slots }) => slots.gpu === 0) ?? fitting[0];
}

function mayHost(state: State, stage: Stage, pool: string, slots: Needs): boolean {
  if (!fitsPool(state, stage, pool, slots)) return false;
  // A pod with no more than a CPU for each GPU needs them to feed its models.
  const hasSpareCpu = slots.gpu === 0 || slots.cpu > slots.gpu;
  return stage.needs.gpu > 0 || hasSpareCpu || (homePool(state, stage)?.name ?? pool) === pool;
}

export function onExecutorJoined(state: State, event: EventOf<"executorJoined">): void {
  onExecutorLost(state, event.name);
  const slots = toNeeds(event.slots);
  const executor: Executor = {
    name: event.name,
    pool: event.pool,
    slots,
    hosts: new Set(state.stages.filter((stage) => mayHost(state, stage, event.pool, slots))),
    activeCpu: 0,
    lentCpu: new Map(),
    devices: devicesOf(slots),
    usedMemory: 0,
    usedCustom: new Map(),
    runners: new Set(),
    held: new Map(),
  };
  state.executors.set(executor.name, executor);
  state.pools.get(executor.pool)?.executors.add(executor);
  countCapacity(state, executor, 1);
  for (const known of event.instances) adopt(state, executor, known);
  if (event.inventory) adoptInventory(state, executor, event.inventory);
  offer(state, executor);
}

/** Keeps a model that an earlier driver had loaded, if it still suits the stage. */
function adopt(
  state: State,
  executor: Executor,
  known: EventOf<"executorJoined">["instances"][number],
): void {
  const stage = state.stages[known.stage];
  const suits =
    stage?.spec.instances !== undefined &&
    stage.runners.size < (stage.spec.instances.max ?? Infinity) &&
    executor.hosts.has(stage) &&
    !lackOfHeld(executor, stage) &&
    known.gpus.length === Math.ceil(stage.needs.gpu / WHOLE) &&
    known.gpus.every((index) => (executor.devices[index] ?? 0) >= Math.min(stage.needs.gpu, WHOLE));
  if (!stage) return;
  const runner = addRunner(state, stage, executor, known);
  if (!suits) stopInstance(state, runner);
}

function countCapacity(state: State, executor: Executor, sign: 1 | -1): void {
  for (const stage of executor.hosts) stage.capacity += sign * runnersIn(executor.slots, stage.needs);
  state.supply.cpu += sign * executor.slots.cpu;
  state.supply.gpu += sign * executor.slots.gpu;
}

/** Starts, advances or calls off a drain. */
export function setLeaving(state: State, executor: Executor, leaving: Executor["leaving"]): void {
  if (!executor.leaving !== !leaving) countCapacity(state, executor, leaving ? -1 : 1);
  executor.leaving = leaving;
  if (leaving) return stopIdleInstances(state, executor);
  offer(state, executor);
}

export function stopIdleInstances(state: State, executor: Executor): void {
  if (executor.leaving === "gone") return;
  for (const runner of executor.runners) if (runner.instance && isIdle(runner)) stopInstance(state, runner);
}

export function onExecutorLost(state: State, name: string): void {
  const executor = state.executors.get(name);
  if (!executor) return;
  const wasExpected = executor.leaving !== undefined;
  const runs = [...executor.runners].flatMap((runner) => runner.runs);
  setLeaving(state, executor, "gone");
  for (const run of runs) onExecutorOfRunLost(state, run, wasExpected);
  for (const runner of executor.runners) removeRunner(state, runner);
  loseInventory(state, executor);
  state.executors.delete(name);
  state.pools.get(executor.pool)?.executors.delete(executor);
  if (wasExpected && runs.length === 0) return;
  const again = runs.length > 0 ? `; ${count(runs.length, "task")} will run again` : "";
  state.commands.push({ kind: "warn", message: `Executor ${name} is gone${again}.` });
}

export function onInstanceReady(state: State, { instance, setupSeconds }: EventOf<"instanceReady">): void {
  const runner = state.instances.get(instance);
  if (runner?.phase !== "starting") return;
  // The first set-up may include a download, which later ones are spared.
  runner.stage.profile.setupSeconds = setupSeconds;
  runner.stage.setupCrashes = 0;
  setPhase(state, runner, "ready");
}

export function onInstanceEnded(state: State, { instance, failure, crash }: EventOf<"instanceEnded">): void {
  const runner = state.instances.get(instance);
  if (!runner) return;
  const { stage, phase } = runner;
  // These were sent after the instance had died.
  for (const run of runner.runs.toReversed()) endRun(state, run, "aborted");
  removeRunner(state, runner);
  if (failure) return fail(state, failure.reason, failure.message);
  if (phase !== "starting" || runner.executor.leaving || ++stage.setupCrashes < MAX_SETUP_CRASHES) return;
  fail(
    state,
    "WorkerCrashed",
    `Stage "${stage.spec.name}" lost its worker during set-up ${MAX_SETUP_CRASHES} times in a row; the last one ` +
      `${crash ?? "exited"}. If it ran out of memory, give the executors more, or set resources.memory or instances.max.`,
  );
}
