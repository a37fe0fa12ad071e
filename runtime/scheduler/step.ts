import { formatDuration } from "../support/units.ts";
import { onDeleted } from "./buffer.ts";
import { sumOf } from "./collections.ts";
import { dispatch } from "./dispatch.ts";
import type { Command, Event } from "./events.ts";
import { awaitsObjectStores, onSpilled } from "./holders.ts";
import {
  onExecutorJoined,
  onExecutorLost,
  onInstanceEnded,
  onInstanceReady,
  setLeaving,
  stopIdleInstances,
} from "./members.ts";
import { onReport } from "./reports.ts";
import { shrinkInstances, sizePools } from "./scaling.ts";
import { WHOLE } from "./slots.ts";
import { type Executor, fail, hasWork, isOver, record, type State } from "./state.ts";
import { describeWait } from "./wait-message.ts";

/**
 * The scheduler: an event in, commands out. It reads no clock and does no I/O, so the same events always give the
 * same commands. It changes `state` in place, which keeps the cost of an event independent of the job's size.
 */
export function step(state: State, event: Event, now: number): Command[] {
  if (!state.over) {
    state.now = now;
    apply(state, event);
  }
  if (!state.over && !awaitsObjectStores(state)) {
    dispatch(state);
    if (!state.over && event.kind === "tick") onTicked(state);
  }
  const { commands } = state;
  state.commands = [];
  return commands;
}

function apply(state: State, event: Event): void {
  switch (event.kind) {
    case "executorJoined":
      return onExecutorJoined(state, event);
    case "executorDraining": {
      const executor = state.executors.get(event.name);
      return executor && setLeaving(state, executor, "signal");
    }
    case "executorLost":
      return onExecutorLost(state, event.name);
    case "spilled":
      return onSpilled(state, event.name, event.location);
    case "instanceReady":
      return onInstanceReady(state, event);
    case "instanceEnded":
      return onInstanceEnded(state, event);
    case "listed":
      if (!isOver(state.stages[event.stage]!)) record(state, event);
      return;
    case "deleted":
      for (const object of event.objects) onDeleted(state, object);
      return;
    case "poolsChanged":
      return onPoolsChanged(state, event);
    case "tick":
      for (const executor of state.executors.values())
        if (executor.leaving) stopIdleInstances(state, executor);
      return shrinkInstances(state);
    default:
      return onReport(state, event);
  }
}

function onPoolsChanged(state: State, { pools }: Event & { kind: "poolsChanged" }): void {
  const executors = [...state.executors.values()];
  state.pools = new Map(
    pools.map((spec) => {
      const members = new Set(executors.filter(({ pool }) => pool === spec.name));
      return [
        spec.name,
        { spec, executors: members, desired: state.pools.get(spec.name)?.desired ?? spec.min },
      ];
    }),
  );
}

function onTicked(state: State): void {
  sampleSlots(state);
  sizePools(state);
  // A drain that began or was called off changes what can run.
  dispatch(state);
  const waited = state.now - (state.stillSince ?? state.now);
  if (state.over || waited < state.settings.executorWaitSeconds) return;
  const stuck = state.stages.filter((stage) => hasWork(state, stage) && stage.capacity === 0).at(-1);
  if (!stuck) return;
  stuck.waiting = "NoExecutor";
  fail(
    state,
    "NoExecutor",
    `Stage "${stuck.spec.name}" has waited ${formatDuration(waited)}, and nothing else can run. ` +
      `${describeWait(state, stuck)!.message} See why its executors do not start, or lower the stage's resources.`,
  );
}

/** The GPUs of an executor that are computing, in thousandths. */
export function busyGpu({ runners }: Executor): number {
  return sumOf(runners, ({ runs, cpu, stage }) =>
    runs.length > 0 && cpu === "active" ? stage.needs.gpu : 0,
  );
}

function sampleSlots(state: State): void {
  const weight = (state.now - state.tickedAt) / WHOLE;
  const { cpu, gpu } = state.slotSeconds;
  state.tickedAt = state.now;
  for (const executor of state.executors.values()) {
    cpu.total += weight * executor.slots.cpu;
    cpu.busy += weight * executor.activeCpu;
    gpu.total += weight * executor.slots.gpu;
    gpu.busy += weight * busyGpu(executor);
  }
}
