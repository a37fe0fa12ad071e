// What an attempt's reports show of its calls: whether they move, and which step they are stuck in.
import type { Step } from "../../protocol/plan.ts";
import type { Usage } from "../../protocol/work.ts";
import { sumOf } from "../../support/iterables.ts";
import type { Attempt, Sighting, Stage } from "./stage.ts";

/** A number that grows whenever the attempt finishes a call or moves a row. */
export function workOf({ nextIndex, usage }: Attempt): number {
  if (!usage) return nextIndex;
  const rows = sumOf(usage.steps, ({ rowsIn, rowsOut, retries }) => rowsIn + rowsOut + retries);
  return nextIndex + rows + usage.bytesIn + (usage.calls ?? 0);
}

export function sightingOf(attempt: Attempt, at: number): Sighting {
  return { at, work: workOf(attempt), usage: attempt.usage };
}

export function runsCode(step: Step): boolean {
  return (
    "fn" in step ||
    Boolean(step.kind === "read" ? step.read.module : step.kind === "write" && step.write.module)
  );
}

/** The step that the time has gone to. A call that blocks its thread sends no times, and could be any step's. */
export function stuckSteps(
  { spec: { steps } }: Stage,
  before: Usage | undefined,
  now: Usage | undefined,
): Step[] {
  if (!now || now === before) return steps;
  const spent = now.steps.map((step, at) => step.computeSeconds - (before?.steps[at]?.computeSeconds ?? 0));
  const most = Math.max(...spent);
  return most > 0 ? [steps[spent.indexOf(most)]!] : steps;
}
