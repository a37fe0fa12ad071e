import { firstOf } from "./collections.ts";
import { repeats } from "./epochs.ts";
import type { WaitReason } from "./events.ts";
import type { Task } from "./ledger.ts";
import { isIdle, refresh, stopInstance } from "./runners.ts";
import { abortRun, missingInput } from "./runs.ts";
import { markEpochEnd } from "./serving-tasks.ts";
import { record, type Run, type Stage, type State } from "./state.ts";

// A `serve` stage has one instance, its hub, which takes its tasks one at a time and in order. It says when it has
// absorbed a task's rows and wants the next, and ends the task when consumers have finished them all. A task with
// no inputs ends an epoch.

/** Tasks go to the hub in the order of their making, also after a fault. */
export function nextToServe(state: State, stage: Stage): Task | "new" | WaitReason {
  const [runner] = stage.runners;
  if (runner?.runs.some((run) => !run.absorbed)) return "ConsumersBusy";
  const oldest = firstOf(stage.pending.keys());
  if (oldest) return missingInput(state, oldest) ? "RebuildingInput" : oldest;
  return stage.queue.rows > 0 ? "new" : "NoInput";
}

/** The hub holds the rows, so their partitions may go: were it lost, lineage would bring them back. */
export function onAbsorbed(state: State, run: Run): void {
  if (run.absorbed) return;
  run.absorbed = run.inputs.splice(0).map(({ partition, copy }) => {
    copy.readers--;
    state.absorbed.set(partition, (state.absorbed.get(partition) ?? 0) + 1);
    state.released.add(partition);
    return partition;
  });
  run.last = true;
  run.computedAt = state.now;
  refresh(state, run.runner);
}

/** Every consumer has said that it wants no more. */
export function onUnwanted(state: State, { runner: { stage } }: Run): void {
  if (!stage.book.stopped) record(state, { kind: "stopped", stage: stage.id });
  for (const one of state.stages) one.repeats = false;
}

/** Replaces a hub that cannot go on, and turns to the next epoch when the stages above have finished one. */
export function tendServing(state: State, stage: Stage): void {
  for (const runner of stage.runners) {
    if (!runner.isSpent && !runner.executor.leaving) continue;
    for (const run of runner.runs) abortRun(state, run);
    if (isIdle(runner)) stopInstance(state, runner);
  }
  markEpochEnd(state, stage);
  const { book, queue } = stage;
  // The stages above run one epoch ahead of the hub at most.
  if (hasAllEpochs(stage) || book.epochEnd !== undefined || stage.pending.size > 0) return;
  const repeating = state.stages.filter((one) => one.repeats);
  if (![...stage.producers, ...repeating].every(({ done }) => done)) return;
  record(state, { kind: "produced", stage: stage.id, rows: book.rowsTaken + queue.rows });
  for (const one of repeating) {
    one.done = false;
    one.repeats = repeats(state.ledger, one.spec);
  }
  markEpochEnd(state, stage);
  // A stage with no input is done again at once.
  state.rebuilds.stale = true;
}

export function hasAllEpochs({ book, serving }: Stage): boolean {
  return book.closed || (book.epoch ?? 0) >= serving!.epochs;
}
