// Takes edited settings into a running job, once it is sure that the next driver would accept them too.
import { isDeepStrictEqual } from "node:util";
import { checkSinks } from "../connectors/write.ts";
import { withSettings } from "../plan/physical/settings.ts";
import type { Plan, Step } from "../protocol/plan.ts";
import { settingsOf } from "../protocol/settings.ts";
import { foldersIn, recordLetterFolders } from "./commit/letter-folders.ts";
import type { JournalledRun } from "./journal/entries.ts";

/** The plan to go on with, and the stages whose settings it changes. It throws if the job cannot take them. */
export async function prepareSettings(
  run: JournalledRun,
  edited: Plan,
): Promise<{ plan: Plan; changed: string[] }> {
  const running = run.ledger.plan;
  const plan = withSettings(running, edited);
  if (!isDeepStrictEqual(foldersIn(running), foldersIn(plan))) {
    await checkSinks(plan, { run: run.head.run });
    await recordLetterFolders(run, running);
    await recordLetterFolders(run, plan);
  }
  const changed = plan.stages.flatMap(({ id, steps, instances }) => {
    const old = running.stages[id]!;
    const isResized = !isDeepStrictEqual(old.instances, instances);
    return steps.filter((step, at) => isResized || !isSame(old.steps[at]!, step)).map(({ name }) => name);
  });
  return { plan, changed };
}

function isSame(before: Step, now: Step): boolean {
  const argsOf = (step: Step) => "args" in step && step.args;
  return isDeepStrictEqual([settingsOf(before), argsOf(before)], [settingsOf(now), argsOf(now)]);
}
