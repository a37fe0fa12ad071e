import { hasRoom } from "./buffer.ts";
import { firstOf } from "./collections.ts";
import type { WaitReason } from "./events.ts";
import { rowLimit, type Task } from "./ledger.ts";
import { bringNearInputForward, placeNearInput } from "./locality.ts";
import {
  atMaxInstances,
  busyInstance,
  crowdsOut,
  freeExecutor,
  idleInstance,
  shortage,
  worthAnInstance,
} from "./placement.ts";
import { outputsToRebuild } from "./rebuild.ts";
import { addRunner, startInstance } from "./runners.ts";
import { createTask, missingInput, startRun } from "./runs.ts";
import { nextToServe } from "./serving.ts";
import { type Executor, isSource, type Runner, type Stage, type State, untakenUnits } from "./state.ts";

/** Tasks that wait in each lane of the static policy. */
const LANE_DEPTH = 16;

/** Where a task can run: on an instance, or in a new worker of an executor. */
export type Place = { runner: Runner } | { executor: Executor };

export function runnerAt(state: State, stage: Stage, place: Place): Runner {
  return "runner" in place ? place.runner : addRunner(state, stage, place.executor);
}

/** Starts all that the stage can, and says why it starts no more. */
export function startWork(state: State, stage: Stage, mayPrefetch: boolean): WaitReason {
  const replayWait = startReplays(state, stage);
  if (replayWait) return replayWait;
  if (stage.done) return "NoInput";
  for (;;) {
    const wait = startTask(state, stage, mayPrefetch);
    if (wait) return wait;
  }
}

/** Replays come first, whatever the policy, since tasks downstream are waiting for them. */
function startReplays(state: State, stage: Stage): WaitReason | undefined {
  for (const [task, outputs] of state.rebuilds.replays[stage.id]!) {
    if (missingInput(state, task, task.inputs)) continue;
    const first = firstOf(outputs)!;
    if (!hasRoom(state, stage, first.ref.bytes)) return "BufferFull";
    const place = findPlace(state, stage, { borrowAny: true, mayPrefetch: false });
    if (typeof place === "string") return place;
    startRun(state, runnerAt(state, stage, place), task, outputsToRebuild(state, stage, task, first));
  }
  return undefined;
}

function startTask(state: State, stage: Stage, mayPrefetch: boolean): WaitReason | undefined {
  const next = nextTask(state, stage);
  if (typeof next === "string" && next !== "new") return next;
  const held = state.policy.holdBack(state, stage);
  if (held) return held;
  const anywhere = findPlace(state, stage, { borrowAny: false, mayPrefetch });
  if (typeof anywhere === "string") return anywhere;
  const place = placeNearInput(state, stage, next) ?? anywhere;
  if (next === "new") bringNearInputForward(state, stage, place);
  const task = next === "new" ? createTask(state, stage) : next;
  if (!missingInput(state, task)) startRun(state, runnerAt(state, stage, place), task);
  return undefined;
}

/** A pending task that can run, or "new" if one can be made. It is made last, to take the most input. */
function nextTask(state: State, stage: Stage): Task | "new" | WaitReason {
  if (stage.serving) return nextToServe(state, stage);
  const lanes = state.policy.lanes?.(state, stage);
  if (lanes !== undefined) return nextInLanes(state, stage, lanes);
  const pending = firstOf(stage.pending.keys(), (task) => !missingInput(state, task));
  if (pending) return pending;
  const wait = inputWait(stage);
  if (stage.pending.size > 0 && (wait || stage.pending.size >= stage.capacity)) return "RebuildingInput";
  return wait ?? "new";
}

function nextInLanes(state: State, stage: Stage, lanes: number): Task | WaitReason {
  const mayDeal = () => stage.capacity > 0 && stage.pending.size < lanes * LANE_DEPTH && !inputWait(stage);
  while (mayDeal()) createTask(state, stage);
  const busy = new Set([...stage.runs].map(({ turn }) => turn % lanes));
  for (const [task, turn] of stage.pending)
    if (!busy.has(turn % lanes) && !missingInput(state, task)) return task;
  return stage.pending.size > 0 ? "FixedSlots" : (inputWait(stage) ?? "NoExecutor");
}

function inputWait(stage: Stage): WaitReason | undefined {
  const units = untakenUnits(stage);
  if (units === 0) return "NoInput";
  const batch = Math.min(stage.spec.batchRows, rowLimit(stage.spec) - stage.book.rowsTaken);
  if (isSource(stage) || units >= batch || stage.producers.every(({ done }) => done)) return undefined;
  const isStuck = ({ done, refused, deleting, runs, paused }: Stage) =>
    done || (refused && deleting === 0 && runs.size === paused.size);
  return stage.runs.size === 0 && stage.producers.every(isStuck) ? undefined : "FillingBatch";
}

/** Starts instances on the way, where they are worth it. */
function findPlace(
  state: State,
  stage: Stage,
  { borrowAny, mayPrefetch }: { borrowAny: boolean; mayPrefetch: boolean },
): Place | WaitReason {
  if (!stage.spec.instances) {
    const executor = freeExecutor(state, stage, borrowAny);
    return executor && !crowdsOut(state, stage, executor) ? { executor } : shortage(stage);
  }
  const idle = idleInstance(stage, borrowAny);
  if (idle) return { runner: idle };
  const wait = addInstances(state, stage, borrowAny);
  const busy = mayPrefetch ? busyInstance(stage) : undefined;
  if (busy) return { runner: busy };
  if (stage.starting > 0) return "InstancesStarting";
  return stage.needs.cpu > 0 && stage.runs.size < stage.runners.size ? "NoCpu" : wait;
}

function addInstances(state: State, stage: Stage, borrowAny: boolean): WaitReason {
  while (!atMaxInstances(stage)) {
    const executor = freeExecutor(state, stage, borrowAny);
    if (!executor) return shortage(stage);
    if (!worthAnInstance(stage)) break;
    if (crowdsOut(state, stage, executor)) return shortage(stage);
    startInstance(state, stage, executor);
  }
  return "InstancesBusy";
}

/** Sets up the first instances while their input is still being made. */
export function warmUp(state: State, stage: Stage): void {
  const { instances } = stage.spec;
  if (!instances || stage.done || stage.evicted || stage.book.closed) return;
  if (!state.policy.capped && state.policy.holdBack(state, stage)) return;
  while (stage.runners.size < Math.max(1, instances.min)) {
    const executor = freeExecutor(state, stage);
    if (!executor || crowdsOut(state, stage, executor)) return;
    startInstance(state, stage, executor);
  }
}
