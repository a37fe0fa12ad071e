import { isCompaction, producerIds } from "../../protocol/plan.ts";
import type { Usage } from "../../protocol/work.ts";
import { sumOf } from "../../scheduler/collections.ts";
import { progressOf } from "../../scheduler/forecast.ts";
import { admissionBudget } from "../../scheduler/policies/optimistic.ts";
import { countsOf } from "../../scheduler/reports.ts";
import { WHOLE } from "../../scheduler/slots.ts";
import {
  type Executor,
  isOver,
  isSource,
  type Stage,
  type State,
  untakenUnits,
} from "../../scheduler/state.ts";
import { busyGpu } from "../../scheduler/step.ts";
import { describeWait } from "../../scheduler/wait-message.ts";
import type { ExecutorSnapshot, Snapshot, StageSnapshot, StepSnapshot } from "../snapshot.ts";

type Scheduled = Pick<
  Snapshot,
  "policy" | "progress" | "stages" | "buffer" | "pools" | "executors" | "slotSeconds" | "serve"
>;

/** The scheduler's part of a snapshot. It shares no object that will change. */
export function takeSnapshot(state: State, now: number): Scheduled {
  const { plan, buffer } = state;
  return {
    policy: plan.policy,
    progress: progressOf(state),
    stages: state.stages.map((stage) => stageSnapshot(state, stage, now)),
    buffer: {
      bytes: buffer.bytes,
      peakBytes: buffer.peak,
      limitBytes: plan.bufferLimit,
      spilledBytes: buffer.spilled,
    },
    pools: [...state.pools.values()].map(({ spec: { name, min, max }, desired, executors }) => {
      const surplus = [...executors]
        .filter(({ leaving }) => leaving === "surplus")
        .map((executor) => executor.name);
      return { name, min, max, desired, ready: executors.size - surplus.length, surplus };
    }),
    executors: [...state.executors.values()].map(executorSnapshot),
    slotSeconds: structuredClone(state.slotSeconds),
    serve: serveSnapshot(state),
  };
}

function serveSnapshot({ stages }: State): Snapshot["serve"] {
  const stage = stages.find(({ serving }) => serving);
  if (!stage) return undefined;
  const { book, runs, pending } = stage;
  const open = [...[...runs].map(({ task }) => task), ...pending.keys()];
  const { rowsIn, rowsOut } = book.steps[0]!;
  return {
    epoch: open.reduce((oldest, { epoch = 0 }) => Math.min(oldest, epoch), book.epoch ?? 0),
    leftoverRows: rowsIn - rowsOut,
  };
}

function executorSnapshot(executor: Executor): ExecutorSnapshot {
  const { name, pool, leaving, slots, activeCpu, usedMemory, usedCustom } = executor;
  return {
    name,
    pool,
    draining: leaving !== undefined,
    slots: { cpu: slots.cpu / WHOLE, gpu: slots.gpu / WHOLE, memory: slots.memory, custom: slots.custom },
    busy: {
      cpu: activeCpu / WHOLE,
      gpu: busyGpu(executor) / WHOLE,
      memory: usedMemory,
      custom: Object.fromEntries(usedCustom),
    },
  };
}

function stageSnapshot(state: State, stage: Stage, now: number): StageSnapshot {
  const { spec, book, stats, queue, counting } = stage;
  const total = (key: Exclude<keyof Usage, "steps" | "calls">) =>
    stats[key] + sumOf(stage.runs, ({ usage }) => usage?.[key] ?? 0);
  const waitSeconds = { ...stats.waitSeconds };
  if (counting) waitSeconds[counting] = (waitSeconds[counting] ?? 0) + now - stage.countingSince;
  return {
    id: spec.id,
    name: spec.name,
    inputs: producerIds(state.ledger.plan, spec.id),
    steps: stepSnapshots(stage),
    resources: spec.resources,
    pool: spec.pool,
    internal: isCompaction(spec),
    done: isOver(stage),
    waiting: describeWait(state, stage),
    waitSeconds,
    tasks: {
      pending: stage.pending.size + (isSource(stage) ? untakenUnits(stage) : 0),
      running: stage.runs.size - stage.paused.size,
      paused: stage.paused.size,
      finished: book.endedTasks,
      retried: stats.retried,
      replayed: stats.replayed,
    },
    instances: spec.instances ? stage.runners.size : 0,
    queue: { partitions: queue.partitions, rows: queue.rows, bytes: Math.round(queue.bytes) },
    bufferedBytes: stage.buffered,
    bytesIn: total("bytesIn"),
    bytesOut: stats.bytesOut,
    fetchSeconds: total("fetchSeconds"),
    publishSeconds: total("publishSeconds"),
    pausedSeconds: total("pausedSeconds"),
    busySeconds: total("busySeconds"),
    splits: isSource(stage)
      ? { total: book.splits.length * (spec.epochs ?? 1), finished: book.endedTasks, listed: book.listed }
      : undefined,
    admissionBudgetBytes: state.plan.policy === "optimistic" ? admissionBudget(state, stage) : undefined,
  };
}

function stepSnapshots(stage: Stage): StepSnapshot[] {
  const { spec, book, stats, runs, pending } = stage;
  const open = [
    ...[...runs]
      .filter(({ replay, task }) => !replay && !task.ended)
      .map((run) => countsOf(stage, run.task, run)),
    ...[...pending.keys()].map((task) => countsOf(stage, task, undefined)),
  ];
  return spec.steps.map(({ name, kind }, at) => {
    const totals = book.steps[at]!;
    const inOpen = (field: 0 | 1 | 2) => sumOf(open, (counts) => counts[at]![field]);
    return {
      name,
      kind,
      rowsIn: totals.rowsIn + inOpen(0),
      rowsOut: totals.rowsOut + inOpen(1),
      skippedRows: totals.skipped,
      retries: totals.retries + inOpen(2),
      computeSeconds:
        stats.computeSeconds[at]! + sumOf(runs, ({ usage }) => usage?.steps[at]?.computeSeconds ?? 0),
    };
  });
}
