// A run that goes on under changed code, and keeps its rows, begins a new revision. The ledger notes under which
// revisions each task has run, so that each file can say which versions of the stages made it.
import type { Task } from "../../protocol/journal.ts";
import { mergeOrigins, mergeRanges, type Ranges } from "../../protocol/origins.ts";
import type { Revisions } from "../../protocol/work.ts";
import type { Ledger } from "./ledger.ts";

function revisionsOf({ revisions = [[0, 0]] }: Task): Ranges {
  return revisions;
}

/** No record makes this change: the driver stores it in a snapshot, together with the new versions. */
export function beginRevision(ledger: Ledger): void {
  const revision = ++ledger.revision;
  for (const task of ledger.tasks.values()) {
    if (task.state !== "open") continue;
    if (task.outputs.length === 0) task.revisions = [[revision, revision]];
    else joinRevision(ledger, task);
  }
}

export function firstRevision(task: Task): number {
  return revisionsOf(task)[0]![0];
}

export function isOfEarlierRevision({ revision }: Ledger, task: Task): boolean {
  return revisionsOf(task).at(-1)![1] < revision;
}

export function joinRevision({ revision }: Ledger, task: Task): void {
  task.revisions = mergeRanges([revisionsOf(task), [[revision, revision]]]);
}

/** For the files of a task that ends. All the tasks that it descends from are still in the ledger then. */
export function madeBy({ revision, plan, tasks }: Ledger, last: Task): Revisions | undefined {
  if (revision === 0) return undefined;
  const above = new Set([last]);
  for (const { inputs } of above) for (const { task } of inputs) above.add(tasks.get(task)!);
  const byStep = (task: Task) => plan.stages[task.stage]!.steps.map(({ name }) => [name, revisionsOf(task)]);
  const inOrder = [...above].sort((a, b) => a.stage - b.stage);
  return mergeOrigins(inOrder.map((task) => Object.fromEntries(byStep(task)) as Revisions));
}
