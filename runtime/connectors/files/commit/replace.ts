// The commit of `incremental` and `overwritePartitions`, which replace some of a sink's files. New files go in first, one
// change of `_SUCCESS` then puts them in place of the old, and only then are those deleted. So whoever follows `_SUCCESS`
// finds the old rows or the new, and after that change any run can finish the commit from its record.
import type { CommittedFile } from "../../../protocol/work.ts";
import { joinUrl, relativeUrl } from "../../../storage/url.ts";
import { forEachConcurrently } from "../../../support/async.ts";
import type { Commit } from "../../sink.ts";
import { extensionOf, type WriteFormat } from "../format.ts";
import { inputsUrl, sinkChanged } from "../incremental/inputs-file.ts";
import { encodeList } from "../layout/json-list.ts";
import { partPrefix, placeFiles, type Placement } from "../layout/paths.ts";
import { isHidden } from "../layout/pattern.ts";
import {
  INPUTS_PREFIX,
  LINEAGE_PREFIX,
  peekSuccess,
  streamSuccess,
  SUCCESS,
  SUCCESS_VERSION,
  type SuccessFile,
  type SuccessHead,
  type SuccessSummary,
} from "../layout/success.ts";
import { sharedFields } from "./append.ts";
import { entriesOf, headOf, isBookkeeping, movesLeft } from "./commit.ts";
import { changeEach, type Lock } from "./lock.ts";
import { removeReplaced, undoPartialCommits } from "./other-runs.ts";
import { writeRecord } from "./record.ts";
import { hasCommitted } from "./standing.ts";

const LISTINGS_IN_FLIGHT = 32;

interface Replacement {
  head: SuccessHead;
  files: CommittedFile[];
  /** Relative to the sink. */
  replaced: Set<string>;
  /** Runs that keep some of their files and lose others. */
  partialRuns?: Set<string>;
  /** Stores what says where the new files came from. */
  writeOrigins(placements: Placement[]): Promise<void> | undefined;
}

/** Makes every check that can refuse the commit, and gives the step that carries it out. */
export async function prepareReplacement(
  lock: Lock,
  format: WriteFormat,
  commit: Commit,
): Promise<() => Promise<void>> {
  const { write, storage } = lock;
  const { run, job } = commit;
  if (await hasCommitted(write, run)) return () => removeReplaced(lock, run);
  await undoPartialCommits(lock);
  const found = await peekSuccess(write.path, write.secretName);
  const replacement = await (commit.increment ? replaceInputs : replacePartitions)(
    lock,
    format,
    commit,
    found,
  );
  if (!replacement) return async () => {};
  const { head, replaced, partialRuns } = replacement;
  const placements = placeFiles(extensionOf(format, write), run, replacement.files);
  const { moves } = await movesLeft(lock, run, placements);
  const marked = (file: SuccessFile) => (partialRuns?.has(file.run) ? { ...file, partial: true } : file);
  async function* pages() {
    for await (const { files } of streamSuccess(write.path, write.secretName))
      yield files.filter(({ path }) => !replaced.has(path)).map(marked);
    yield entriesOf(run, placements);
  }
  return async () => {
    await writeRecord(
      write,
      { job, run, mode: write.mode, owner: lock.claim.writer.owner },
      placements,
      replaced,
    );
    await storage.removeUnfinished(write.path, isBookkeeping);
    await replacement.writeOrigins(placements);
    await changeEach(lock, moves, ({ file, path }) => storage.move(file.url, joinUrl(write.path, path)));
    await lock.replace(joinUrl(write.path, SUCCESS), encodeList(head, pages()));
    await removeReplaced(lock, run);
  };
}

async function replaceInputs(
  { write, storage }: Lock,
  format: WriteFormat,
  { run, job, increment }: Commit,
  found: SuccessSummary | undefined,
): Promise<Replacement | undefined> {
  if (found?.head.run !== increment!.base) throw sinkChanged(write);
  const revision = await increment!.revise();
  if (!revision) return undefined;
  const { files, schema } = revision;
  const replaced = new Set(revision.replaced);
  for await (const page of storage.list(write.path, { namePrefix: INPUTS_PREFIX }))
    for (const { url } of page) if (url !== inputsUrl(write, run)) replaced.add(relativeUrl(write.path, url));
  const layout = { format: write.format, partitionBy: write.partitionBy ?? [], schema };
  return {
    head: { version: SUCCESS_VERSION, run, job, ...layout, incremental: sharedFields(write, format) },
    files,
    replaced,
    writeOrigins: (placements) =>
      storage.write(inputsUrl(write, run), revision.describe(placements), { durable: true }),
  };
}

async function replacePartitions(
  { write, storage }: Lock,
  format: WriteFormat,
  commit: Commit,
  found: SuccessSummary | undefined,
): Promise<Replacement> {
  const head = headOf(format, write, commit, found);
  const folders = new Set(commit.files.flatMap(({ rows, folder }) => (rows > 0 ? folder! : [])));
  const replaced = new Set<string>();
  // Files that another program has put into a partition go too.
  await forEachConcurrently(folders, LISTINGS_IN_FLIGHT, async (folder) => {
    for await (const page of storage.list(joinUrl(write.path, folder))) {
      for (const path of page.map(({ url }) => relativeUrl(write.path, url)))
        if (!isHidden(path) && !path.startsWith(`${folder}/${partPrefix(commit.run)}`)) replaced.add(path);
    }
  });
  const [staying, losing] = [new Set<string>(), new Set<string>()];
  for await (const { files } of streamSuccess(write.path, write.secretName)) {
    for (const { path, rows, run } of files) {
      const goes = rows === 0 ? folders.size > 0 : folders.has(path.slice(0, path.lastIndexOf("/")));
      if (goes) replaced.add(path);
      (goes ? losing : staying).add(run);
    }
  }
  for (const run of losing) if (!staying.has(run)) replaced.add(LINEAGE_PREFIX + run);
  const files = commit.files.filter(({ rows }) => rows > 0 || !found?.hasFiles);
  return { head, files, replaced, partialRuns: losing, writeOrigins: () => commit.writeLineage?.() };
}
