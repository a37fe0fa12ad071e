// The commit of one run to one locked sink. Every step can be repeated, so a new driver finishes it after a crash.
import type { CommittedFile } from "../../../protocol/work.ts";
import { containedIn } from "../../../storage/real-paths.ts";
import { baseName, joinUrl, relativeUrl } from "../../../storage/url.ts";
import { JobError } from "../../../support/errors.ts";
import type { Commit } from "../../sink.ts";
import { extensionOf, type WriteFormat } from "../format.ts";
import { checkDistinct } from "../layout/file-names.ts";
import { encodeList } from "../layout/json-list.ts";
import { commitMarker, type FileSinkSpec, partPrefix, placeFiles, type Placement } from "../layout/paths.ts";
import { isHidden } from "../layout/pattern.ts";
import {
  INPUTS_PREFIX,
  LINEAGE_PREFIX,
  listsRun,
  peekSuccess,
  streamSuccess,
  SUCCESS,
  SUCCESS_VERSION,
  type SuccessFile,
  type SuccessHead,
  type SuccessSummary,
} from "../layout/success.ts";
import { sinkSchema } from "../write/plan-compactions.ts";
import { appendedSchema, appendProblem } from "./append.ts";
import { existingData } from "./check.ts";
import { changeEach, type Lock, removeFiles } from "./lock.ts";
import { listStaged, undoPartialCommits } from "./other-runs.ts";
import { recordUrl, writeRecord } from "./record.ts";

/** Makes every check that can refuse the commit, and gives the step that carries it out. */
export async function prepareCommit(
  lock: Lock,
  format: WriteFormat,
  commit: Commit,
): Promise<() => Promise<void>> {
  const { write, storage } = lock;
  const { run, job } = commit;
  const byFiles = commit.files.some(({ rows }) => rows > 0);
  if (await listsRun(write, run, { byFiles })) return async () => {};
  if (write.mode !== "overwrite") await undoPartialCommits(lock);
  const found = await peekSuccess(write.path, write.secretName);
  const earlier = write.mode === "append" ? found : undefined;
  // A file without rows only stands in for a schema, which files with rows give better.
  const isNeeded = ({ rows }: CommittedFile) => rows > 0 || !earlier?.hasFiles;
  const placements = placeFiles(extensionOf(format, write), run, commit.files.filter(isNeeded));
  checkDistinct(write.path, placements);
  const head = headOf(format, write, commit, earlier);
  const { moves, isBegun } = await movesLeft(lock, run, placements);
  if (!isBegun) await checkMode(lock, run, placements);

  return async () => {
    await writeRecord(
      write,
      { job, run, mode: write.mode, owner: lock.claim.writer.owner, before: found?.head },
      placements,
    );
    // This follows the run's own record, so that some record always says that the old data may be incomplete.
    if (write.mode === "overwrite") await undoPartialCommits(lock);
    await storage.removeUnfinished(write.path, isBookkeeping);
    await commit.writeLineage?.();
    await changeEach(lock, moves, ({ file, path }) => storage.move(file.url, joinUrl(write.path, path)));
    if (write.mode !== "append") await removeOld(lock, run, placements);
    await markSuccess(lock, head, placements, earlier);
  };
}

/** Picks the unfinished writes that a commit removes. */
export function isBookkeeping(name: string): boolean {
  return name === "" || name === SUCCESS || name.startsWith(LINEAGE_PREFIX) || name.startsWith(INPUTS_PREFIX);
}

/** The files that are still staged, once it is certain that the others are in their places. */
export async function movesLeft(
  lock: Lock,
  run: string,
  placements: Placement[],
): Promise<{ moves: Placement[]; isBegun: boolean }> {
  const { write, storage } = lock;
  const [staged, record] = await Promise.all([listStaged(write, run), storage.stat(recordUrl(write, run))]);
  const isBegun = record !== undefined || staged.has(commitMarker(write, run));
  const isStaged = ({ file }: Placement) => staged.get(file.url) === file.bytes;
  const moves = placements.filter(isStaged);
  checkContained(write, moves);
  await checkMoved(
    lock,
    placements.filter((placement) => !isStaged(placement)),
    isBegun,
  );
  return { moves, isBegun };
}

function checkContained(write: FileSinkSpec, placements: Placement[]): void {
  const isInside = containedIn(write.path);
  const stray = placements.find(({ path }) => !isInside(joinUrl(write.path, path)));
  if (!stray) return;
  throw new JobError(
    "InvalidFileName",
    `Cannot write ${joinUrl(write.path, stray.path)}: a link leads it out of ${write.path}. Remove the link.`,
  );
}

/** A file that is no longer staged must be in its place. One that a row named is this run's only if the commit has begun. */
async function checkMoved({ write, storage }: Lock, unstaged: Placement[], isBegun: boolean): Promise<void> {
  if (unstaged.length === 0) return;
  const missing = new Map(unstaged.map(({ file, path }) => [path, file]));
  for await (const page of storage.list(write.path)) {
    for (const { url, size } of page) {
      const path = relativeUrl(write.path, url);
      const file = missing.get(path);
      if (file?.bytes === size && (isBegun || file.name === undefined)) missing.delete(path);
    }
  }
  const [lost] = missing.values();
  if (!lost) return;
  throw new JobError(
    "StagedFileLost",
    `${lost.url} was removed or changed before the job had finished, perhaps by another job that writes to ` +
      `${write.path}. Run the job again with --fresh.`,
  );
}

async function checkMode({ write, storage }: Lock, run: string, placements: Placement[]): Promise<void> {
  if (write.mode === "overwrite") return;
  const names = new Set(placements.filter(({ file }) => file.name !== undefined).map(({ path }) => path));
  if (write.mode === "append" && names.size === 0) return;
  for await (const page of storage.list(write.path)) {
    const others = page.filter(({ url }) => !baseName(url).startsWith(partPrefix(run)));
    const problem = write.mode === "append" ? undefined : existingData(write, others);
    if (problem) throw new JobError("OutputExists", problem);
    const taken = page.map(({ url }) => relativeUrl(write.path, url)).find((path) => names.has(path));
    if (taken === undefined) continue;
    throw new JobError(
      "OutputExists",
      `${write.path} already holds ${taken}, and append replaces nothing. ` +
        "Give the row another name, or use mode: overwrite.",
    );
  }
}

/** Removes the data that the new files replace, and the lineage of other runs. */
async function removeOld(lock: Lock, run: string, placements: Placement[]): Promise<void> {
  const { write, storage } = lock;
  const replaces = write.mode === "overwrite";
  const kept = new Set(replaces ? placements.map(({ path }) => path) : []);
  const isOld = (path: string) =>
    path.startsWith(LINEAGE_PREFIX)
      ? !path.startsWith(LINEAGE_PREFIX + run)
      : path.startsWith(INPUTS_PREFIX) || (!isHidden(path) && !kept.has(path));
  const isInside = containedIn(write.path);
  // The old list goes first, so that it never names a file that is gone.
  if (replaces) await removeFiles(lock, [joinUrl(write.path, SUCCESS)]);
  for await (const page of storage.list(write.path, { namePrefix: replaces ? "" : LINEAGE_PREFIX })) {
    const urls = page.map(({ url }) => url);
    await removeFiles(
      lock,
      urls.filter((url) => isOld(relativeUrl(write.path, url)) && isInside(url)),
    );
  }
}

async function markSuccess(
  lock: Lock,
  head: SuccessHead,
  placements: Placement[],
  earlier: SuccessSummary | undefined,
): Promise<void> {
  const { path: folder, secretName } = lock.write;
  const hasRows = earlier?.hasRows || placements.some(({ file }) => file.rows > 0);
  const unneeded: string[] = [];
  function* needed(files: Iterable<SuccessFile>) {
    for (const file of files) {
      if (hasRows && file.rows === 0) unneeded.push(joinUrl(folder, file.path));
      else yield file;
    }
  }
  async function* pages() {
    if (earlier) for await (const { files } of streamSuccess(folder, secretName)) yield needed(files);
    yield needed(entriesOf(head.run, placements));
  }
  await lock.replace(joinUrl(folder, SUCCESS), encodeList(head, pages()));
  await removeFiles(lock, unneeded.filter(containedIn(folder)));
}

export function* entriesOf(run: string, placements: Placement[]): Generator<SuccessFile> {
  for (const { path, file } of placements) {
    const { rows, bytes, task, origins, revisions } = file;
    yield { path, rows, bytes, run, task, origins, revisions };
  }
}

export function headOf(
  format: WriteFormat,
  write: FileSinkSpec,
  commit: Commit,
  earlier?: SuccessSummary,
): SuccessHead {
  const { run, job } = commit;
  const problem = earlier && appendProblem(write, earlier.head);
  if (problem) throw new JobError("OutputExists", problem);
  const schema = "writeFiles" in format ? [] : sinkSchema(commit.files, commit.schema);
  return {
    version: SUCCESS_VERSION,
    run,
    job,
    format: write.format,
    partitionBy: write.partitionBy ?? [],
    schema: earlier ? appendedSchema(format, write, earlier, schema) : schema,
  };
}
