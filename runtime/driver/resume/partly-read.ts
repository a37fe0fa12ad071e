// A task finds its place in a split by counting good rows, and knows its bad rows by their number. In CSV and JSON, the
// read's `schema` decides which rows are bad, so under another schema those counts may mean other rows.
import type { Change, StageVersions } from "../../plan/versions/changes.ts";
import type { Task } from "../../protocol/journal.ts";
import type { Plan, ReadStep } from "../../protocol/plan.ts";
import { firstRevision, type Ledger } from "../../scheduler/index.ts";

/** The reads that cannot go on with a split that they began under another schema. `history` is by revision. */
export async function partlyRead(
  plan: Plan,
  history: StageVersions[],
  now: StageVersions,
  ledger: () => Promise<Ledger>,
): Promise<Change[]> {
  const changes: Change[] = [];
  for (const { id, steps } of plan.stages) {
    const [step] = steps;
    if (step?.kind !== "read" || !["csv", "json", "jsonl"].includes(step.read.format ?? "")) continue;
    const { name } = step;
    const last = history.findLastIndex((one) => one[name]?.fields.schema !== now[name]?.fields.schema);
    if (last < 0) continue;
    const begun = [...(await ledger()).tasks.values()].filter(
      (task) => task.stage === id && firstRevision(task) <= last,
    );
    if (!begun.some((task) => mayMiscount(step, task))) continue;
    const what = `stage "${name}" skips rows, and has begun a file under another schema`;
    changes.push({ stage: name, what, canKeep: false });
  }
  return changes;
}

function mayMiscount({ name, skip }: ReadStep, { skipped, outputs, redoRange }: Task): boolean {
  const hasPlace = outputs.length > 0 || redoRange !== undefined;
  return skipped.some(({ stage }) => stage === name) || (skip !== undefined && hasPlace);
}
