import type { Plan } from "../../protocol/plan.ts";
import { storageFor } from "../../storage/registry.ts";
import { hasScheme } from "../../storage/url.ts";
import { journalUrl } from "../journal/entries.ts";

// A process that is killed in the middle of a write leaves a temporary file. Those in a run's own folders go with the
// folder. These are the others.

/** For a driver that has fenced the earlier ones. In S3 these folders get only single requests, which leave nothing. */
export async function removeStateTemps(stateUrl: string): Promise<void> {
  if (hasScheme(stateUrl)) return;
  for (const folder of [stateUrl, journalUrl(stateUrl)])
    await storageFor(folder).removeUnfinished(folder, () => true);
}

/** Jobs may share a dead-letter folder, so the writes of other runs are left alone. */
export async function removeDeadLetterTemps({ stages }: Plan, run: string): Promise<void> {
  const folders = stages.flatMap(({ steps }) => steps.flatMap(({ skip }) => skip?.deadLetter ?? []));
  const isLeftover = (name: string) => name === "" || name.includes(run);
  // A folder that cannot be reached must not fail a job that has nothing to write there.
  await Promise.allSettled(
    folders.map(async (folder) => storageFor(folder).removeUnfinished(folder, isLeftover)),
  );
}
