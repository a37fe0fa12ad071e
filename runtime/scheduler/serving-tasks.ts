import type { Attempt } from "../protocol/work.ts";
import { firstOf } from "./collections.ts";
import { record, type Run, type Stage, type State } from "./state.ts";

// What the making, starting and ending of a task add for a `serve` stage.

/** Makes the task that ends the epoch, if tasks have taken all its rows. */
export function markEpochEnd(state: State, stage: Stage): void {
  if (stage.book.closed || stage.book.rowsTaken !== stage.book.epochEnd) return;
  record(state, { kind: "created", stage: stage.id, inputs: [] });
  stage.pending.set(state.ledger.tasks.get(state.ledger.nextTask - 1)!, stage.turns++);
}

/** What the hub must know of a task that is being started. */
export function servingOf(stage: Stage): Attempt["serving"] {
  const isFirst = stage.serving!.isUntouched;
  stage.serving!.isUntouched = false;
  return { isFirst, oldestTask: firstOf(stage.runs)!.task.id };
}

/** A hub that has lost a task has a gap in its rows, so it is replaced. */
export function onServingEnded(state: State, { absorbed = [], runner, task }: Run): void {
  for (const partition of absorbed) {
    const readers = state.absorbed.get(partition)! - 1;
    if (readers > 0) state.absorbed.set(partition, readers);
    else state.absorbed.delete(partition);
  }
  if (task.ended) return;
  runner.isSpent = true;
  const { stage } = runner;
  stage.pending = new Map([...stage.pending].sort(([a], [b]) => a.id - b.id));
}
