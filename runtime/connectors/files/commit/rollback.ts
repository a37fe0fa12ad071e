import { storageFor } from "../../../storage/registry.ts";
import { baseName, joinUrl } from "../../../storage/url.ts";
import type { AbortCause, WritingRun } from "../../sink.ts";
import { encodeList } from "../layout/json-list.ts";
import { commitMarker, type FileSinkSpec, partPrefix, stagingFolder } from "../layout/paths.ts";
import {
  INPUTS_PREFIX,
  LINEAGE_PREFIX,
  listsRun,
  peekSuccess,
  streamSuccess,
  SUCCESS,
} from "../layout/success.ts";
import { FileClaim, removeWriter } from "./claim.ts";
import { type Lock, removeFiles, withLocks } from "./lock.ts";
import { removeReplaced } from "./other-runs.ts";
import { type CommitRecord, readRecord, recordedMoves, recordUrl } from "./record.ts";
import { replacesSome } from "./standing.ts";

/** Removes a run that has not succeeded from a sink, with the rows that the next run would repeat. It can be repeated. */
export async function rollBack(write: FileSinkSpec, writer: WritingRun, cause: AbortCause): Promise<void> {
  const { run } = writer;
  const storage = storageFor(write.path, write.secretName);
  if (write.mode === "append" && (await storage.stat(commitMarker(write, run))))
    await rollBackUnrecorded(write, run);
  // This also stops the moves of a driver that does not know yet that it has been replaced.
  await storage.removeFolder(stagingFolder(write, run));
  if (await storage.stat(recordUrl(write, run))) {
    const claim = await FileClaim.open(write, writer);
    await withLocks([claim], ([lock]) => undoCommit(lock!, cause)).finally(() => claim.stop());
    // Another job may have moved files back meanwhile.
    await storage.removeFolder(stagingFolder(write, run));
  }
  const namePrefix = (write.mode === "incremental" ? INPUTS_PREFIX : LINEAGE_PREFIX) + run;
  await storage.removeUnfinished(write.path, (name) => name.startsWith(namePrefix));
  for await (const page of storage.list(write.path, { namePrefix }))
    if (!(await listsRun(write, run))) await storage.remove(page.map(({ url }) => url));
  await removeWriter(write, run);
}

async function undoCommit(lock: Lock, cause: AbortCause): Promise<void> {
  const { write, claim } = lock;
  const { run } = claim.writer;
  const record = await readRecord(write, run);
  if (!record) return;
  const isListed = await listsRun(write, run);
  if (isListed && replacesSome(record.mode)) {
    // The rows that it replaced may be gone, so it is finished instead.
    await removeReplaced(lock, run);
  } else if (record.mode === "overwrite") {
    // While the old _SUCCESS is there, no old file has been removed. A file that a row named may have replaced one, so it stays.
    if (!isListed && (await peekSuccess(write.path, write.secretName)))
      await removeCommitted(lock, (url) => baseName(url).startsWith(partPrefix(run)));
  } else if (!isListed || record.mode === "append" || cause === "replaced") {
    if (isListed) await unlist(lock, record);
    await removeCommitted(lock, () => true);
  }
  await removeFiles(lock, [recordUrl(write, run)]);
}

async function removeCommitted(lock: Lock, isOwn: (url: string) => boolean): Promise<void> {
  for await (const moves of recordedMoves(lock.write, lock.claim.writer.run))
    await removeFiles(lock, moves.map(({ to }) => to).filter(isOwn));
}

/** Takes a run out of `_SUCCESS`. The earlier head returns only if no run has appended since, as that has this run's columns. */
async function unlist(lock: Lock, { run, before }: CommitRecord): Promise<void> {
  const { path, secretName } = lock.write;
  const url = joinUrl(path, SUCCESS);
  const latest = (await peekSuccess(path, secretName))!.head;
  const head = latest.run === run ? before : latest;
  if (!head) return removeFiles(lock, [url]);
  async function* others() {
    for await (const { files } of streamSuccess(path, secretName))
      yield files.filter((file) => file.run !== run);
  }
  await lock.replace(url, encodeList(head, others()));
}

/** The first release marked the start of a commit, and kept no record of it. */
async function rollBackUnrecorded(write: FileSinkSpec, run: string): Promise<void> {
  if (await listsRun(write, run)) return;
  const storage = storageFor(write.path, write.secretName);
  for await (const page of storage.list(write.path))
    await storage.remove(
      page.map(({ url }) => url).filter((url) => baseName(url).startsWith(partPrefix(run))),
    );
}
