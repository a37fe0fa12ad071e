import { type PhysicalStage, type PolicyName, type Pool, serveStep } from "../protocol/plan.ts";
import { addCopy, takeRoom, usesBuffer } from "./buffer.ts";
import { sumOf, Worklist } from "./collections.ts";
import { repeats } from "./epochs.ts";
import { InputQueue } from "./input-queue.ts";
import { isWanted, type Ledger, type Partition } from "./ledger.ts";
import { optimistic } from "./policies/optimistic.ts";
import { pessimistic } from "./policies/pessimistic.ts";
import { staged } from "./policies/staged.ts";
import { fixed } from "./policies/static.ts";
import { checkBudget, retractSkips } from "./recovery/skips.ts";
import { toNeeds } from "./slots.ts";
import type { Policy, Settings, Stage, State } from "./state.ts";

const POLICIES: Record<PolicyName, Policy> = { optimistic, pessimistic, staged, static: fixed };

export interface Start extends Settings {
  /** Empty, or as the journal gives it. The scheduler owns it from here on. */
  ledger: Ledger;
  pools: Pool[];
  /** Whether a partition of an earlier driver is still in storage. */
  isStored: (location: string) => boolean;
}

/** Time starts at 0. */
export function createState({ ledger, pools, isStored, ...settings }: Start): State {
  const { plan } = ledger;
  const policy = POLICIES[plan.policy];
  const edges = sumOf(plan.stages, ({ inputs }) => inputs.length);
  const state: State = {
    plan,
    ledger,
    settings,
    policy,
    stages: linkStages(plan.stages.map((spec) => createStage(ledger, spec))),
    pools: new Map(pools.map((spec) => [spec.name, { spec, executors: new Set(), desired: spec.min }])),
    executors: new Map(),
    instances: new Map(),
    runs: new Map(),
    copies: new Map(),
    awaited: new Set(),
    released: new Set(),
    absorbed: new Map(),
    rebuilds: {
      stale: true,
      replays: plan.stages.map(() => new Map()),
      pinned: new Set(),
      underway: new Set(),
    },
    troubles: new Map(),
    losses: new WeakMap(),
    buffer: {
      limit: policy.capped ? plan.bufferLimit : Infinity,
      // No task's inputs are larger, so those of a whole chain of replays fit under the cap together.
      share: Math.floor(plan.bufferLimit / Math.max(1, edges)),
      bytes: 0,
      peak: 0,
      spilled: 0,
      deleting: 0,
    },
    movingRunners: 0,
    freed: new Set(),
    rescuing: false,
    supply: { cpu: 0, gpu: 0 },
    slotSeconds: { cpu: { total: 0, busy: 0 }, gpu: { total: 0, busy: 0 } },
    forecastAt: -Infinity,
    tickedAt: 0,
    over: false,
    serial: 0,
    now: 0,
    commands: [],
  };
  for (const task of ledger.tasks.values()) {
    const stage = state.stages[task.stage]!;
    if (!task.ended) {
      stage.pending.set(task, stage.turns++);
      retractSkips(state, task);
    }
    for (const partition of task.outputs) restore(state, stage, partition, isStored);
  }
  for (const stage of state.stages) checkBudget(state, stage);
  return state;
}

function restore(state: State, stage: Stage, partition: Partition, isStored: Start["isStored"]): void {
  for (const [edge, { book, queue }] of stage.consumers.entries()) {
    if (!book.closed) queue.push(partition, partition.taken[edge]!, 0);
  }
  if (!isWanted(state.ledger, partition)) return;
  if (!isStored(partition.ref.location)) {
    if (state.plan.transport === "direct") state.awaited.add(partition);
    return;
  }
  if (usesBuffer(stage)) takeRoom(state, stage, partition.ref.bytes);
  else state.buffer.spilled += partition.ref.bytes;
  addCopy(state, partition, partition.ref);
}

function linkStages(stages: Stage[]): Stage[] {
  for (const stage of stages.toReversed()) {
    stage.producers = stage.spec.inputs.map((id) => stages[id]!);
    stage.consumers = stage.spec.consumers.map((id) => stages[id]!);
    stage.below = new Set(stage.consumers.flatMap((consumer) => [consumer, ...consumer.below]));
  }
  return stages;
}

function createStage(ledger: Ledger, spec: PhysicalStage): Stage {
  const { plan, books } = ledger;
  const { openTasks, endedTasks } = books[spec.id]!;
  const serve = serveStep(spec)?.serve;
  return {
    id: spec.id,
    spec,
    book: books[spec.id]!,
    needs: toNeeds(spec.resources),
    producers: [],
    consumers: [],
    below: new Set(),
    queue: new InputQueue(spec.batchRows),
    pending: new Map(),
    turns: 0,
    runs: new Set(),
    paused: new Set(),
    withholding: new Map(),
    runners: new Set(),
    starting: 0,
    freeExecutors: new Worklist(),
    idleInstances: new Worklist(),
    busyInstances: new Worklist(),
    capacity: 0,
    buffered: 0,
    deleting: 0,
    reserve: plan.partitionSize,
    refused: false,
    done: false,
    repeats: repeats(ledger, spec),
    serving: serve && { epochs: serve.epochs, isUntouched: openTasks + endedTasks === 0 },
    evicted: false,
    warnedOfSize: false,
    setupCrashes: 0,
    schemas: new Set(),
    profile: { tasks: 0, units: 0, seconds: 0, rowsOut: 0, bytesOut: 0 },
    forecast: {},
    countingSince: 0,
    stats: {
      retried: 0,
      replayed: 0,
      bytesIn: 0,
      bytesOut: 0,
      fetchSeconds: 0,
      publishSeconds: 0,
      pausedSeconds: 0,
      busySeconds: 0,
      computeSeconds: spec.steps.map(() => 0),
      waitSeconds: {},
    },
  };
}
