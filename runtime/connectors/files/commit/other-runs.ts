import { hasReason } from "../../../storage/errors.ts";
import { pruneFolders } from "../../../storage/real-paths.ts";
import { storageFor } from "../../../storage/registry.ts";
import { joinUrl, relativeUrl } from "../../../storage/url.ts";
import { JobError } from "../../../support/errors.ts";
import { type FileSinkSpec, STAGING_PREFIX, stagingFolder } from "../layout/paths.ts";
import { LINEAGE_PREFIX, listsRun } from "../layout/success.ts";
import {
  describeWriter,
  type FileClaim,
  hasLapsed,
  listWriterFiles,
  readClaim,
  removeWriter,
} from "./claim.ts";
import { changeEach, type Lock, removeFiles } from "./lock.ts";
import { type CommitRecord, listRecords, recordedMoves, recordedRemovals, recordUrl } from "./record.ts";
import { replacesSome } from "./standing.ts";

const KEPT_DAYS = 7;
const DAY_MS = 86_400_000;

/** Says why a run that does not overwrite must wait, if `record` is that of an unfinished overwrite. */
export async function unfinishedOverwrite(
  write: FileSinkSpec,
  record: CommitRecord,
): Promise<string | undefined> {
  if (write.mode === "overwrite" || record.mode !== "overwrite") return undefined;
  if (await listsRun(write, record.run)) return undefined;
  return (
    `Job "${record.job}" (run ${record.run}) has not finished replacing the data in ${write.path}. ` +
    "Let it finish, resuming it if it has stopped, or use mode: overwrite."
  );
}

/** Moves the files of commits that stopped half-way back to staging, from where their runs can commit them again. */
export async function undoPartialCommits(lock: Lock): Promise<void> {
  const { write, storage, claim } = lock;
  for (const record of await listRecords(write)) {
    if (record.run === claim.writer.run) continue;
    const problem = await unfinishedOverwrite(write, record);
    if (problem) throw new JobError("SinkInUse", problem);
    const isComplete = await listsRun(write, record.run);
    if (!isComplete) await unstage(lock, record);
    else if (replacesSome(record.mode)) await removeReplaced(lock, record.run);
    // A complete commit can still be rolled back, until an overwrite takes its paths.
    else if (write.mode !== "overwrite") continue;
    await lock.check();
    await storage.remove([recordUrl(write, record.run)]);
  }
}

/** The last step of a commit that `_SUCCESS` lists already. Any run may take it. */
export async function removeReplaced(lock: Lock, run: string): Promise<void> {
  for await (const urls of recordedRemovals(lock.write, run)) await removeFiles(lock, urls);
}

async function unstage(lock: Lock, { run, mode }: CommitRecord): Promise<void> {
  const staged = await listStaged(lock.write, run);
  for await (const moves of recordedMoves(lock.write, run)) {
    const made = moves.filter(({ from }) => !staged.has(from));
    await changeEach(lock, made, ({ from, to }) =>
      lock.storage.move(to, from).catch((error: unknown) => {
        if (!hasReason(error, "ObjectNotFound")) throw error;
      }),
    );
    pruneFolders(
      lock.write.path,
      made.map(({ to }) => to),
    );
    // A move in S3 can stop after its copy. Under overwrite, the file at that path may be an old one instead.
    if (mode !== "overwrite")
      await removeFiles(
        lock,
        moves.filter(({ from }) => staged.has(from)).map(({ to }) => to),
      );
  }
}

/** Removes what runs without a driver have left, unless they could still be resumed from it. */
export async function removeAbandoned({ write, writer }: FileClaim): Promise<void> {
  const storage = storageFor(write.path, write.secretName);
  // A run claims a sink before it stages a file, so staging is listed first. Runs of the first release make no claim,
  // and may be appending beside this one.
  const unclaimed = write.mode === "append" ? [] : await stagingRuns(write);
  const files = await listWriterFiles(write);
  for (const run of new Set([...unclaimed, ...files.map((file) => file.run)])) {
    if (run === writer.run) continue;
    const claim = await readClaim(write, run);
    if (claim && !hasLapsed(claim, Date.now())) continue;
    const isRecent = claim !== undefined && Date.now() - claim.renewedAt < KEPT_DAYS * DAY_MS;
    if (isRecent && files.some(({ url }) => url === recordUrl(write, run))) continue;
    if (isRecent && (await hasStaged(write, run))) {
      writer.log?.warn(
        `${stagingFolder(write, run)} holds the work of the stopped ${describeWriter(claim)}. ` +
          `It is kept for ${KEPT_DAYS} days, so that the job can be resumed. If it will not be, you can delete it.`,
      );
      continue;
    }
    // Without its claim, the lineage of a commit that stopped half-way would pass for that of a finished run.
    const lineage = joinUrl(write.path, LINEAGE_PREFIX + run);
    if (claim && !(await listsRun(write, run))) await storage.remove([lineage]);
    await storage.removeFolder(stagingFolder(write, run));
    await removeWriter(write, run);
  }
}

async function stagingRuns({ path, secretName }: FileSinkSpec): Promise<Set<string>> {
  const runs = new Set<string>();
  for await (const page of storageFor(path, secretName).list(path, { namePrefix: STAGING_PREFIX }))
    for (const { url } of page) runs.add(/^[^-]+-([\w-]+)\/|/.exec(relativeUrl(path, url))![1] ?? "");
  runs.delete("");
  return runs;
}

async function hasStaged(write: FileSinkSpec, run: string): Promise<boolean> {
  for await (const page of storageFor(write.path, write.secretName).list(stagingFolder(write, run)))
    if (page.length > 0) return true;
  return false;
}

/** The size of each staged file of a run, by URL. */
export async function listStaged(write: FileSinkSpec, run: string): Promise<Map<string, number>> {
  const sizes = new Map<string, number>();
  for await (const page of storageFor(write.path, write.secretName).list(stagingFolder(write, run)))
    for (const { url, size } of page) sizes.set(url, size);
  return sizes;
}
