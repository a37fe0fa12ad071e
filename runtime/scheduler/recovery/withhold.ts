import { mayMoveRows } from "../../plan/physical/row-order.ts";
import { MiB } from "../../support/units.ts";
import { addCopy } from "../buffer.ts";
import { firstOf, sumOf } from "../collections.ts";
import { rowLimit } from "../ledger.ts";
import { type Output, record, type Run, type Stage, type State } from "../state.ts";

// An output that ends inside a call is withheld until one ends at a checkpoint, and then they count together. A crash
// in between loses them, and the task begins again at its last checkpoint with nothing to repeat. They count sooner
// only if the stages below would otherwise starve, and from then on the call must be able to repeat itself.

const MAX_OUTPUTS = 4;
const MIN_BYTES = 16 * MiB;
const MAX_SECONDS = 5;

export function onOutput(state: State, run: Run, output: Output): void {
  const { stage } = run.runner;
  run.withheld.push(output);
  // A stage that is not deterministic is never replayed, so its outputs count when its task ends.
  if (!stage.spec.deterministic) return;
  const last = run.task.outputs.at(-1);
  const isInCall = last !== undefined && !last.cut?.isCheckpoint;
  if (output.cut?.isCheckpoint || isInCall || !mayMoveRows(stage.spec.steps)) release(state, run);
  else if (!run.aborting && !stage.withholding.has(run)) stage.withholding.set(run, state.now);
}

export function release(state: State, run: Run): void {
  const { task, runner } = run;
  const { stage } = runner;
  stage.withholding.delete(run);
  for (const { ref, cut, owner } of run.withheld.splice(0)) {
    record(state, { kind: "published", task: task.id, ref, cut });
    const partition = task.outputs.at(-1)!;
    addCopy(state, partition, ref, owner);
    for (const { book, queue } of stage.consumers) if (!book.closed) queue.push(partition, 0, state.now);
    stage.stats.bytesOut += ref.bytes;
    const trouble = state.troubles.get(task);
    if (trouble) trouble.crashes = trouble.lostExecutors = 0;
  }
}

function bytesOf({ withheld }: Run): number {
  return sumOf(withheld, ({ ref }) => ref.bytes);
}

function isOverdue(state: State, stage: Stage, run: Run): boolean {
  if (state.now - stage.withholding.get(run)! >= MAX_SECONDS) return true;
  return run.withheld.length >= MAX_OUTPUTS && bytesOf(run) >= MIN_BYTES;
}

function cannotWait(stage: Stage): boolean {
  if (firstOf(stage.below, ({ spec }) => rowLimit(spec) < Infinity)) return true;
  // Calls that wait for each other's room would take turns at it, and the stages below would stand idle in between.
  return stage.refused && 2 * sumOf(stage.withholding.keys(), bytesOf) >= stage.buffered;
}

/** Lets the outputs of a long call go on to a stage that has nothing else to do. */
export function releaseOverdue(state: State, stage: Stage): void {
  if (stage.withholding.size === 0) return;
  const starves = ({ book, queue, spec }: Stage) => !book.closed && queue.rows < spec.batchRows;
  if (!stage.consumers.some(starves)) return;
  const isUrgent = cannotWait(stage);
  const run = firstOf(stage.withholding.keys(), (one) => isUrgent || isOverdue(state, stage, one));
  if (run) releaseEarly(state, run);
}

/** Ends a stall that withheld outputs may be the cause of. Says whether there were any. */
export function releaseAny(state: State): boolean {
  const stage = state.stages.findLast(({ withholding }) => withholding.size > 0);
  if (stage) releaseEarly(state, firstOf(stage.withholding.keys())!);
  return stage !== undefined;
}

function releaseEarly(state: State, run: Run): void {
  release(state, run);
  // Has the dispatcher go round again.
  state.rebuilds.stale = true;
}
