import type { AttemptFailure } from "../protocol/messages.ts";
import type { CrashedCall } from "../protocol/work.ts";
import { dropCopy } from "./buffer.ts";
import { sumOf } from "./collections.ts";
import { distrustObjectStore } from "./holders.ts";
import type { Partition, Task } from "./ledger.ts";
import { failAlwaysLost, MAX_LOSSES, onDiverged } from "./recovery/diverged.ts";
import { endRun } from "./runs.ts";
import { fail, type Run, type Stage, type State, type Trouble } from "./state.ts";

/** Beyond the crashes that `retries` and the narrowing of a batch account for. */
const MAX_CRASHES = 10;
/** Preemption costs no retry, but a task that takes its whole pod down must not do so for ever. */
const MAX_LOST_EXECUTORS = 20;
/** A row that ends its worker takes about three, and they are needed until a checkpoint is past it. */
const MAX_CRASHED_CALLS = 3000;

function troubleOf(state: State, task: Task): Trouble {
  let trouble = state.troubles.get(task);
  if (!trouble) {
    trouble = { crashedCalls: [], crashes: 0, lostExecutors: 0, mostSkipped: task.skipped.length };
    state.troubles.set(task, trouble);
  }
  return trouble;
}

export function describeTask({ book, spec }: Stage, { id, split }: Task): string {
  const [file, ...others] = (split !== undefined && book.splits.at(split)?.files) || [];
  const reading = file
    ? `, which reads ${file.url}${others.length > 0 ? ` and ${others.length} more` : ""},`
    : "";
  return `Task ${id} of stage "${spec.name}"${reading}`;
}

export function onAttemptFailed(state: State, run: Run, failure: AttemptFailure): void {
  const isMoot = run.aborting || (!run.replay && run.task.ended !== undefined);
  const outcome = isMoot || failure.type === "aborted" ? "aborted" : "failed";
  endRun(state, run, outcome);
  if (isMoot) return;
  if (failure.type === "error") return fail(state, failure.failure.reason, failure.failure.message);
  if (failure.type === "diverged") return onDiverged(state, run, failure);
  if (outcome === "failed") run.runner.stage.stats.retried++;
  if (failure.type === "crash") onCrash(state, run, failure.cause, failure.call);
  if (failure.type !== "inputLost") return;
  for (const index of failure.inputs) {
    const input = run.inputs[index];
    // It may have been rebuilt already, after another task missed it.
    if (input && state.copies.get(input.partition) === input.copy) losePartition(state, input.partition);
  }
}

function onCrash(state: State, { task, runner: { stage } }: Run, cause: string, call?: CrashedCall): void {
  const trouble = troubleOf(state, task);
  if (call) trouble.crashedCalls = [...trouble.crashedCalls, call].slice(-MAX_CRASHED_CALLS);
  const accounted = sumOf(stage.spec.steps, (step) => {
    const batchSize = step.kind === "mapBatches" ? (step.batchSize ?? 1) : 1;
    return step.retries + Math.ceil(Math.log2(batchSize * step.concurrency));
  });
  const who = describeTask(stage, task);
  if (++trouble.crashes <= MAX_CRASHES + accounted) {
    state.commands.push({
      kind: "warn",
      stage: stage.id,
      message: `${who} runs again: its worker ${cause}.`,
    });
    return;
  }
  fail(
    state,
    "WorkerCrashed",
    `${who} lost its worker ${trouble.crashes} times in a row; the last one ${cause}. ` +
      "If it ran out of memory, lower batchSize or scheduling.partitionSize, or give the executors more.",
  );
}

export function onExecutorOfRunLost(state: State, run: Run, wasExpected: boolean): void {
  const { task, runner } = run;
  endRun(state, run, "aborted");
  if (wasExpected || run.aborting) return;
  runner.stage.stats.retried++;
  if (++troubleOf(state, task).lostExecutors <= MAX_LOST_EXECUTORS) return;
  fail(
    state,
    "ExecutorsLost",
    `${describeTask(runner.stage, task)} lost its executor ${MAX_LOST_EXECUTORS} times without making progress. ` +
      "If the task exhausts the pod's memory, give the pool more, or lower batchSize or scheduling.partitionSize.",
  );
}

/** Forgets a copy that is missing or damaged. Lineage rebuilds it when a task needs it. */
export function losePartition(state: State, partition: Partition): void {
  const stage = state.stages[partition.stage]!;
  const { location } = state.copies.get(partition)!.ref;
  distrustObjectStore(state, partition);
  dropCopy(state, partition);
  state.rebuilds.stale = true;
  if (partition.settled || !stage.spec.deterministic) return;
  const losses = (state.losses.get(partition) ?? 0) + 1;
  state.losses.set(partition, losses);
  if (losses > MAX_LOSSES) return failAlwaysLost(state, location);
  const message = `${location} is missing or damaged, and will be rebuilt from its lineage.`;
  state.commands.push({ kind: "warn", stage: stage.id, message });
}
