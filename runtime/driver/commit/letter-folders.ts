// A stage's `deadLetter` may be set, moved or removed during a run, while the journal keeps only the plan that the run
// began with. So the folders that a run has had are listed beside its letters, for whoever must write or remove its files.
import { isDeepStrictEqual } from "node:util";
import type { Plan } from "../../protocol/plan.ts";
import { hasReason } from "../../storage/errors.ts";
import { storageFor } from "../../storage/registry.ts";
import { joinUrl } from "../../storage/url.ts";
import { JobError, orUndefined } from "../../support/errors.ts";
import { type JournalledRun, lettersUrl, type RunEntry } from "../journal/entries.ts";

const VERSION = 1;
const FILE = "folders.json";

export interface LetterFolder {
  stage: string;
  folder: string;
}

type Run = Pick<JournalledRun, "head" | "lettersUrl">;

export function foldersIn({ stages }: Plan): LetterFolder[] {
  return stages
    .flatMap(({ steps }) => steps)
    .flatMap(({ name, skip }) =>
      skip?.deadLetter === undefined ? [] : { stage: name, folder: skip.deadLetter },
    );
}

/** Every folder that the run has had. Of a stage's folders, the latest comes last. */
export async function foldersOfRun(run: Run): Promise<LetterFolder[]> {
  const url = joinUrl(run.lettersUrl, FILE);
  const bytes = await storageFor(url)
    .read(url)
    .catch((error: unknown) => {
      if (!hasReason(error, "ObjectNotFound")) throw error;
    });
  if (!bytes) return foldersIn(run.head.plan);
  const saved = orUndefined(
    () => JSON.parse(Buffer.from(bytes).toString()) as { version: number; folders: LetterFolder[] },
  );
  if (saved?.version === VERSION) return saved.folders;
  throw new JobError(
    "DeadLetterLost",
    `${url} is damaged, or from a newer version of Headrace. Delete it to go on with the present deadLetter folders.`,
  );
}

/** For a run that is being removed, which a list that cannot be read must not prevent. */
export function foldersToClear(head: RunEntry, stateUrl: string): Promise<LetterFolder[]> {
  const run = { head, lettersUrl: joinUrl(lettersUrl(stateUrl), head.run) };
  return foldersOfRun(run).catch(() => foldersIn(head.plan));
}

/** Makes the plan's folders the run's latest, and returns them all. Call it before anything is written to one. */
export async function recordLetterFolders(run: Run, plan: Plan): Promise<LetterFolder[]> {
  const known = await foldersOfRun(run);
  const latest = (name: string) => known.findLast(({ stage }) => stage === name)?.folder;
  const added = foldersIn(plan).filter(({ stage, folder }) => latest(stage) !== folder);
  if (added.length === 0) return known;
  const folders = [...known.filter((one) => !added.some((other) => isDeepStrictEqual(one, other))), ...added];
  const url = joinUrl(run.lettersUrl, FILE);
  await storageFor(url).write(url, Buffer.from(JSON.stringify({ version: VERSION, folders })), {
    durable: true,
  });
  return folders;
}
