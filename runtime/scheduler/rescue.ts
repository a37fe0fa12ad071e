import { dropCopy, hardRoom, usesBuffer } from "./buffer.ts";
import { firstOf } from "./collections.ts";
import { type Partition, partitionOf, type Slice, type Task } from "./ledger.ts";
import { atMaxInstances, freeExecutor, idleInstance } from "./placement.ts";
import { outputsToRebuild } from "./rebuild.ts";
import { remainingInputs } from "./recovery/positions.ts";
import { releaseAny } from "./recovery/withhold.ts";
import { isIdle, startInstance, stopInstance } from "./runners.ts";
import { abortRun, createTask, missingInput, startRun } from "./runs.ts";
import { lackOfHeld } from "./slots.ts";
import { type Place, runnerAt } from "./start-work.ts";
import { fail, hasWork, isSource, type Runner, type Stage, type State, untakenUnits } from "./state.ts";

/** The one attempt that ends a stall. */
interface Focus {
  stage: Stage;
  task: Task;
  /** Set if the task is replayed, for this output. */
  output?: Partition;
  /** The inputs of the tasks that wait for it, and its own. */
  needed: Set<Partition>;
}

export function isStill({ movingRunners, buffer }: State): boolean {
  return movingRunners === 0 && buffer.deleting === 0;
}

/**
 * Ends a stall by running the task furthest downstream, whose output edge must be empty, or what that task needs
 * rebuilt. It clears the way one step at a time, and nothing else starts until the task has.
 */
export function rescue(state: State): void {
  if (!isStill(state) || releaseAny(state)) return;
  const focus = findFocus(state);
  state.rescuing = focus !== undefined;
  if (!focus) return;
  const { stage, task, output } = focus;
  if (output && discardFor(state, focus, output.ref.bytes)) return;
  const place = findPlace(state, stage);
  if (!place) return;
  state.rescuing = false;
  startRun(
    state,
    runnerAt(state, stage, place),
    task,
    output ? outputsToRebuild(state, stage, task, output) : [],
  );
}

function findFocus(state: State): Focus | undefined {
  const isCandidate = (stage: Stage) => hasWork(state, stage) && stage.waiting !== "StageBarrier";
  let stage = state.stages.findLast(isCandidate);
  if (!stage || (stage.waiting === "FillingBatch" && awaitsListing(state, stage))) return undefined;
  // Paused tasks at the same stage or further down have been given room, unless a rescue kept it from them.
  if (
    state.rescuing &&
    state.stages.slice(stage.id).some(({ paused, buffered }) => paused.size > 0 && !buffered)
  ) {
    return undefined;
  }
  let task = firstOf(stage.pending.keys());
  if (!task && (stage.capacity === 0 || untakenUnits(stage) === 0)) return undefined;
  task ??= createTask(state, stage);

  const needed = new Set<Partition>();
  let output: Partition | undefined;
  for (;;) {
    const inputs: Slice[] = output ? task.inputs : remainingInputs(task);
    for (const slice of inputs) needed.add(partitionOf(state.ledger, slice));
    const missing = missingInput(state, task, inputs);
    if (!missing) break;
    output = missing;
    task = state.ledger.tasks.get(missing.task)!;
    stage = state.stages[task.stage]!;
  }
  return stage.capacity > 0 && (!output || stage.spec.deterministic)
    ? { stage, task, output, needed }
    : undefined;
}

function awaitsListing({ stages }: State, stage: Stage): boolean {
  return stages.some(
    (one) => isSource(one) && one.below.has(stage) && !one.book.listed && one.waiting === "NoInput",
  );
}

/** Makes room for a rebuild by deleting the newest partition that it does not need. Lineage can bring that back. */
function discardFor(state: State, { stage, needed }: Focus, bytes: number): boolean {
  if (stage.buffered === 0 || bytes <= hardRoom(state, stage)) return false;
  const makesRoom = (owner: Stage) =>
    usesBuffer(owner) && (owner === stage || owner.buffered > state.plan.partitionSize);
  const victim = [...state.copies.keys()].findLast(
    (one) => !needed.has(one) && makesRoom(state.stages[one.stage]!),
  );
  if (!victim) return false;
  dropCopy(state, victim);
  state.rebuilds.stale = true;
  return true;
}

function findPlace(state: State, stage: Stage): Place | undefined {
  const { instances } = stage.spec;
  const runner = instances && idleInstance(stage, true);
  if (runner) return { runner };
  const executor = atMaxInstances(stage) ? undefined : freeExecutor(state, stage, true);
  if (executor && !instances) return { executor };
  if (executor) startInstance(state, stage, executor);
  else displace(state, stage);
  return undefined;
}

/** Evicts an idle instance that is in the way, or failing that aborts a paused task, which costs it no retry. */
function displace(state: State, stage: Stage): void {
  const inTheWay = atMaxInstances(stage) ? [...stage.runners] : holdersInTheWay(state, stage);
  const idle = inTheWay.find(isIdle);
  if (idle) {
    idle.stage.evicted = true;
    return stopInstance(state, idle);
  }
  const paused = inTheWay.find((runner) => runner.stage === stage) ?? inTheWay[0];
  // The run that waits behind the paused one goes first, or it would start to compute.
  if (paused) for (const run of paused.runs.toReversed()) abortRun(state, run);
  if (isStill(state)) {
    fail(
      state,
      "Stalled",
      `Stage "${stage.spec.name}" has work, but no executor can be cleared for it (${stage.waiting}). ` +
        "Give the job more slots, or lower the stage's resources.",
    );
  }
}

/** The runners of the executor that is cheapest to clear, which hold something that the stage lacks there. */
function holdersInTheWay(state: State, stage: Stage): Runner[] {
  const cost = (runners: Runner[]) => runners.filter((runner) => !isIdle(runner)).length;
  const options = [...state.executors.values()]
    .filter((executor) => executor.hosts.has(stage) && !executor.leaving)
    .map((executor) => {
      const lacking = lackOfHeld(executor, stage);
      return [...executor.runners].filter(({ stage: { needs } }) =>
        lacking === "NoGpu" ? needs.gpu > 0 : lacking === "NoMemory" ? needs.memory > 0 : needs.holds,
      );
    });
  return options.sort((a, b) => cost(a) - cost(b))[0] ?? [];
}
