import type { Attempt } from "../protocol/work.ts";
import { firstOf, sumOf } from "./collections.ts";
import { fail, record, type Run, type Stage, type State } from "./state.ts";

const MAX_EVICTIONS = 10;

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
export function onServingEnded(state: State, { absorbed = [], aborting, runner, task }: Run): void {
  for (const partition of absorbed) {
    const readers = state.absorbed.get(partition)! - 1;
    if (readers > 0) state.absorbed.set(partition, readers);
    else state.absorbed.delete(partition);
  }
  if (task.ended) return;
  const { stage } = runner;
  if (aborting && !runner.isSpent && !runner.executor.leaving) countEviction(state, stage);
  runner.isSpent = true;
  stage.pending = new Map([...stage.pending].sort(([a], [b]) => a.id - b.id));
}

/** An evicted hub's rows must be made again, which may evict the next hub before it has enough to serve. */
function countEviction(state: State, { serving, spec }: Stage): void {
  const progress = sumOf(state.stages, ({ book }) => book.endedTasks + book.rowsTaken);
  const count = serving!.evictions?.progress === progress ? serving!.evictions.count + 1 : 1;
  serving!.evictions = { progress, count };
  if (count < MAX_EVICTIONS) return;
  fail(
    state,
    "Stalled",
    `Stage "${spec.name}" gave way to another stage ${count} times without progress, and lost the rows that it ` +
      "held each time. Give the job room for both at once, or lower their resources.",
  );
}
