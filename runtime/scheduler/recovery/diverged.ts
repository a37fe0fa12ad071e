import type { AttemptFailure } from "../../protocol/messages.ts";
import { sumOf } from "../collections.ts";
import { type Partition, rowLimit, type Task } from "../ledger.ts";
import { fail, record, type Run, type Stage, type State } from "../state.ts";
import { groupOf, reachOf } from "./positions.ts";

/** The times that the same rows may be lost, however they are made again. */
export const MAX_LOSSES = 20;

/** A replay gave other rows. That does no harm if nothing has come of the ones that were lost. */
export function onDiverged(state: State, run: Run, failure: AttemptFailure & { type: "diverged" }): void {
  const { task, replay } = run;
  const { stage } = run.runner;
  const index = failure.index ?? run.grants[0]?.index;
  const group = replay && index !== undefined ? groupOf(task, index) : [];
  // Another replay has had them replaced already, or they are no longer needed.
  if (group.length > 0 && group.every(({ settled }) => settled)) return;
  if (!group.at(-1)?.cut?.isCheckpoint || !group.every((output) => isUnused(state, stage, output))) {
    return fail(
      state,
      "ReplayDiverged",
      `Stage "${stage.spec.name}" gave ${failure.difference} when task ${task.id} ran again after a failure, and ` +
        `rows of its earlier attempt have already gone on. Set deterministic: false on ${culpritOf(stage)} and run ` +
        "the job again: it resumes, and does again what came of those rows or was written together with them. On a " +
        "cluster, make that change in a new job.",
    );
  }
  if ((task.window?.depth ?? 0) >= MAX_LOSSES) return failAlwaysLost(state, group[0]!.ref.location);
  reopen(state, stage, task, group);
}

/** The setting covers all that is fused with the stage that has it, for the rest of the run. */
function culpritOf({ spec: { steps } }: Stage): string {
  const names = steps
    .filter((step) => step.kind !== "read" || step.read.module)
    .map(({ name }) => `"${name}"`);
  return names.length > 1 ? `whichever of ${names.join(", ")} varies` : (names[0] ?? "the stage");
}

export function failAlwaysLost(state: State, location: string): void {
  fail(
    state,
    "PartitionLost",
    `${location} is missing or damaged each time that it is rebuilt. ` +
      "Check that every executor sees the same storage, and that nothing else deletes from it.",
  );
}

/** Whether every row that was taken from the partition lies in a part of a waiting task that it has not come to. */
function isUnused(state: State, stage: Stage, partition: Partition): boolean {
  // `serve` has counted the rows of its epoch.
  if (state.stages.some(({ serving }) => serving)) return false;
  return stage.consumers.every((consumer, edge) => {
    const taken = partition.taken[edge]!;
    if (taken === 0) return true;
    const last = consumer.spec.steps.at(-1)!;
    // A custom sink may have had the rows in an attempt that failed.
    if (rowLimit(consumer.spec) < Infinity || (last.kind === "write" && last.write.module)) return false;
    return taken === sumOf(consumer.pending.keys(), (reader) => rowsAhead(reader, partition));
  });
}

function rowsAhead(reader: Task, { task, index }: Partition): number {
  if (reader.window) return 0;
  let at = 0;
  return sumOf(reader.inputs, (slice) => {
    const [start, rows] = [at, slice.to - slice.from];
    at += rows;
    return slice.task === task && slice.index === index && start >= reachOf(reader, 0) ? rows : 0;
  });
}

function reopen(state: State, stage: Stage, task: Task, group: Partition[]): void {
  for (const { queue } of stage.consumers) queue.remove(new Set(group));
  record(state, { kind: "reopened", task: task.id, index: group[0]!.index });
  stage.pending.set(state.ledger.tasks.get(state.ledger.nextTask - 1)!, stage.turns++);
  stage.done = false;
  state.rebuilds.stale = true;
}
