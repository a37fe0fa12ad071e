import { discardStaged } from "../formats/commit.ts";
import type { Plan, WriteStep } from "../plan/plan.ts";
import { storageFor } from "../storage/open.ts";
import { peekJournal, type RunEntry, runOf } from "./journal/entries.ts";

export function sinksOf({ stages }: Plan): WriteStep[] {
  return stages.flatMap(({ steps }) => steps.filter((step) => step.kind === "write"));
}

export async function discardStagedFiles({ plan, run }: RunEntry): Promise<void> {
  await Promise.all(sinksOf(plan).map(({ write }) => discardStaged(write, run)));
}

/** Removes a job's journal, partitions and staged files. Its output stays. */
export async function discardRun(stateUrl: string): Promise<void> {
  const storage = storageFor(stateUrl);
  const run = runOf(await peekJournal(stateUrl));
  if (run) await discardStagedFiles(run);
  await storage.removeFolder(stateUrl);
}
