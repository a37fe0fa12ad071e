import type { Columns } from "../arrow/model.ts";
import type { WriteSpec } from "../spec/job.ts";
import { storageFor } from "../storage/open.ts";
import type { ObjectInfo } from "../storage/storage.ts";
import { baseName, joinUrl, relativeUrl } from "../storage/url.ts";
import { forEachConcurrently } from "../support/async.ts";
import { JobError } from "../support/errors.ts";
import type { CommittedFile } from "./format.ts";
import { isHidden } from "./listing/pattern.ts";
import { appendedSchema, appendProblem } from "./sink/append.ts";
import { existingData } from "./sink/check.ts";
import { checkDistinct } from "./sink/file-names.ts";
import {
  commitMarker,
  type FileSink,
  isFileSink,
  placeFiles,
  type Placement,
  STAGING_PREFIX,
  stagingFolder,
  SUCCESS,
} from "./sink/layout.ts";
import { containedIn, pruneFolders } from "./sink/local.ts";
import { sinkSchema } from "./sink/plan-rewrites.ts";
import {
  peekSuccess,
  streamSuccess,
  type SuccessFile,
  type SuccessHead,
  type SuccessSummary,
  SUCCESS_VERSION,
  writeSuccess,
} from "./sink/success.ts";

export { checkSinks } from "./sink/check.ts";
export { planRewrites } from "./sink/plan-rewrites.ts";
export { readSuccess, streamSuccess, type Success, type SuccessFile } from "./sink/success.ts";

const MOVES_IN_FLIGHT = 32;

export interface Commit {
  run: string;
  job: string;
  files: CommittedFile[];
  schema: Columns | undefined;
}

/** Shows a run's staged files. After a crash at any point, calling it again with the same files finishes the job. */
export async function commitSink(write: WriteSpec, commit: Commit): Promise<void> {
  await (
    await prepareCommit(write, commit)
  )();
}

/** Makes every check that can refuse the commit and changes nothing. It gives the rest of `commitSink`. */
export async function prepareCommit(write: WriteSpec, commit: Commit): Promise<() => Promise<void>> {
  if (!isFileSink(write)) return async () => {};
  const earlier = await peekSuccess(write.path, write.secretName);
  const show = (await lists(write, commit.run))
    ? undefined
    : await prepareShow(write, commit, write.mode === "append" ? earlier : undefined);
  return async () => {
    await show?.();
    await storageFor(write.path, write.secretName).removeFolder(stagingFolder(write, commit.run));
  };
}

/** Removes a run's staged files, and those of an append that it left half shown, which another run would repeat. */
export async function discardStaged(write: WriteSpec, run: string): Promise<void> {
  if (!isFileSink(write)) return;
  const storage = storageFor(write.path, write.secretName);
  const isBegun = write.mode === "append" && (await storage.stat(commitMarker(write, run)));
  if (isBegun && !(await lists(write, run))) {
    for await (const page of storage.list(write.path))
      await storage.remove(
        page.map(({ url }) => url).filter((url) => baseName(url).startsWith(`part-${run}-`)),
      );
  }
  await storage.removeFolder(stagingFolder(write, run));
}

async function lists(write: FileSink, run: string): Promise<boolean> {
  for await (const { head, files } of streamSuccess(write.path, write.secretName)) {
    if (head.run === run || files.some((file) => file.run === run)) return true;
    if (write.mode !== "append") break;
  }
  return false;
}

async function prepareShow(
  write: FileSink,
  commit: Commit,
  earlier: SuccessSummary | undefined,
): Promise<() => Promise<void>> {
  const storage = storageFor(write.path, write.secretName);
  // A file without rows only stands in for a schema, which files with rows give better.
  const isNeeded = ({ rows }: CommittedFile) => rows > 0 || !earlier?.hasFiles;
  const placements = placeFiles(write, commit.run, commit.files.filter(isNeeded));
  const listing = new Map<string, ObjectInfo>();
  // An append has no use for the files of earlier runs, unless they have its names.
  const targets = new Set(placements.map(({ path }) => joinUrl(write.path, path)));
  const staging = `${stagingFolder(write, commit.run)}/`;
  const matters = (url: string) => write.mode !== "append" || url.startsWith(staging) || targets.has(url);
  for await (const page of storage.list(write.path))
    for (const file of page) if (matters(file.url)) listing.set(file.url, file);

  checkDistinct(write.path, placements);
  headOf(write, commit, earlier);
  const marker = commitMarker(write, commit.run);
  const begun = listing.has(marker);
  const moves = pendingMoves(write, placements, listing, begun);
  if (!begun) checkMode(write, placements, listing);

  return async () => {
    if (!begun) await storage.write(marker, Buffer.from(commit.run), { durable: true });
    await forEachConcurrently(moves, MOVES_IN_FLIGHT, ({ file, path }) =>
      storage.move(file.url, joinUrl(write.path, path)),
    );
    if (write.mode !== "append") await removeOld(write, commit.run, placements, [...listing.keys()]);
    await markSuccess(write, commit, placements);
  };
}

async function markSuccess(write: FileSink, commit: Commit, placements: Placement[]): Promise<void> {
  // Read again: another job may have appended during the moves.
  const latest = write.mode === "append" ? await peekSuccess(write.path, write.secretName) : undefined;
  const hasRows = latest?.hasRows || placements.some(({ file }) => file.rows > 0);
  const unneeded: SuccessFile[] = [];
  function* needed(files: Iterable<SuccessFile>) {
    for (const file of files) {
      if (hasRows && file.rows === 0) unneeded.push(file);
      else yield file;
    }
  }
  async function* pages() {
    if (latest)
      for await (const { files } of streamSuccess(write.path, write.secretName)) yield needed(files);
    yield needed(entriesOf(commit.run, placements));
  }
  await writeSuccess(write, headOf(write, commit, latest), pages());
  const urls = unneeded.map(({ path }) => joinUrl(write.path, path)).filter(containedIn(write.path));
  if (urls.length > 0) await storageFor(write.path, write.secretName).remove(urls);
}

function pendingMoves(
  write: FileSink,
  placements: Placement[],
  listing: Map<string, ObjectInfo>,
  begun: boolean,
): Placement[] {
  const isInside = containedIn(write.path);
  return placements.filter(({ file, path }) => {
    const target = joinUrl(write.path, path);
    if (!isInside(target)) {
      const message = `Cannot write ${target}: a link leads it out of ${write.path}. Remove the link.`;
      throw new JobError("InvalidFileName", message);
    }
    if (listing.get(file.url)?.size === file.bytes) return true;
    if (begun && listing.get(target)?.size === file.bytes) return false;
    throw new JobError(
      "StagedFileLost",
      `${file.url} was removed or changed before it could be committed, perhaps by another job that writes to ` +
        `${write.path}. Run the job again with --fresh.`,
    );
  });
}

function checkMode(write: FileSink, placements: Placement[], listing: Map<string, ObjectInfo>): void {
  if (write.mode === "overwrite") return;
  const problem = write.mode === "append" ? undefined : existingData(write, [...listing.values()]);
  if (problem) throw new JobError("OutputExists", problem);
  const taken = placements.find(({ path }) => listing.has(joinUrl(write.path, path)));
  if (!taken) return;
  throw new JobError(
    "OutputExists",
    `${write.path} already holds ${taken.path}, and append replaces nothing. ` +
      "Give the row another name, or use mode: overwrite.",
  );
}

/** Removes the data that the new files replace, and what runs that never ended have staged. */
async function removeOld(
  write: FileSink,
  run: string,
  placements: Placement[],
  urls: string[],
): Promise<void> {
  const storage = storageFor(write.path, write.secretName);
  const kept = new Set(placements.map(({ path }) => path));
  const relatives = urls.filter(containedIn(write.path)).map((url) => relativeUrl(write.path, url));
  if (write.mode === "overwrite") {
    // The old list goes first, so that it never names a file that is gone.
    if (relatives.includes(SUCCESS)) await storage.remove([joinUrl(write.path, SUCCESS)]);
    const old = relatives.filter((path) => !isHidden(path) && !kept.has(path));
    const oldUrls = old.map((path) => joinUrl(write.path, path));
    await storage.remove(oldUrls);
    pruneFolders(write.path, oldUrls);
  }
  const folders = new Set(relatives.map((path) => path.slice(0, Math.max(0, path.indexOf("/")))));
  for (const folder of folders) {
    const isAbandoned = folder.startsWith(STAGING_PREFIX) && folder !== STAGING_PREFIX + run;
    if (isAbandoned) await storage.removeFolder(joinUrl(write.path, folder));
  }
}

function* entriesOf(run: string, placements: Placement[]): Generator<SuccessFile> {
  for (const { path, file } of placements)
    yield { path, rows: file.rows, bytes: file.bytes, run, task: file.task, origins: file.origins };
}

function headOf(write: FileSink, commit: Commit, earlier?: SuccessSummary): SuccessHead {
  const { run, job } = commit;
  const problem = earlier && appendProblem(write, earlier.head);
  if (problem) throw new JobError("OutputExists", problem);
  const schema = write.format === "binary" ? [] : sinkSchema(commit.files, commit.schema);
  return {
    version: SUCCESS_VERSION,
    run,
    job,
    format: write.format,
    partitionBy: write.partitionBy ?? [],
    schema: earlier ? appendedSchema(write, earlier, schema) : schema,
  };
}
