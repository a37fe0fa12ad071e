import { containedIn } from "../../../storage/real-paths.ts";
import { storageFor } from "../../../storage/registry.ts";
import { baseName, joinUrl } from "../../../storage/url.ts";
import { checkVersion } from "../../../support/errors.ts";
import { encodeList, readList } from "../layout/json-list.ts";
import { type FileSinkSpec, type Placement, stagingFolder } from "../layout/paths.ts";
import { isHidden } from "../layout/pattern.ts";
import { INPUTS_PREFIX, LINEAGE_PREFIX, type SuccessHead } from "../layout/success.ts";
import { listWriterFiles, writerFolder, WRITERS_VERSION } from "./claim.ts";

/**
 * A commit record exists from before a run moves its first file into place until the whole job has succeeded. Every later
 * commit deals with it first, so while it exists, a file at one of its paths is that run's, unless the run overwrites.
 */
export interface CommitRecord {
  version: number;
  job: string;
  run: string;
  mode: FileSinkSpec["mode"];
  /** As in the run's claim. */
  owner?: string;
  /** The head of the `_SUCCESS` that the commit found. */
  before?: SuccessHead;
}

/** A file to move into place or, without `staged`, one to remove once `_SUCCESS` lists the run. */
interface Entry {
  staged?: string;
  path: string;
}

interface Move {
  from: string;
  to: string;
}

export function recordUrl(write: FileSinkSpec, run: string): string {
  return joinUrl(writerFolder(write, run), "_commit");
}

export function writeRecord(
  write: FileSinkSpec,
  record: Omit<CommitRecord, "version">,
  placements: Placement[],
  replaced: Iterable<string> = [],
): Promise<void> {
  function* entries(): Generator<Entry> {
    for (const { file, path } of placements) yield { staged: baseName(file.url), path };
    for (const path of replaced) yield { path };
  }
  const url = recordUrl(write, record.run);
  const body = encodeList({ version: WRITERS_VERSION, ...record }, [entries()]);
  return storageFor(url, write.secretName).write(url, body, { durable: true });
}

function streamRecord(write: FileSinkSpec, run: string) {
  const url = recordUrl(write, run);
  return readList<CommitRecord, Entry>(url, write.secretName, (head) => {
    checkVersion(url, head.version ?? 0, WRITERS_VERSION);
    return head.run === run;
  });
}

export async function readRecord(write: FileSinkSpec, run: string): Promise<CommitRecord | undefined> {
  for await (const { head } of streamRecord(write, run)) return head;
  return undefined;
}

export async function listRecords(write: FileSinkSpec): Promise<CommitRecord[]> {
  const files = (await listWriterFiles(write)).filter(({ run, url }) => url === recordUrl(write, run));
  return (await Promise.all(files.map(({ run }) => readRecord(write, run)))).filter((record) => !!record);
}

/** Pages of the moves that a run's commit makes. None leads out of the sink, whatever the record says. */
export async function* recordedMoves(write: FileSinkSpec, run: string): AsyncGenerator<Move[]> {
  const [staging, isInside] = [stagingFolder(write, run), containedIn(write.path)];
  for await (const { files } of streamRecord(write, run)) {
    yield files
      .filter(({ staged, path }) => staged !== undefined && !isHidden(path))
      .map(({ staged, path }) => ({
        from: joinUrl(staging, baseName(staged!)),
        to: joinUrl(write.path, path),
      }))
      .filter(({ to }) => isInside(to));
  }
}

/** Pages of the URLs that a run's commit removes. They too lie in the sink, whatever the record says. */
export async function* recordedRemovals(write: FileSinkSpec, run: string): AsyncGenerator<string[]> {
  const isInside = containedIn(write.path);
  const isRunFile = (path: string) =>
    !path.includes("/") && [INPUTS_PREFIX, LINEAGE_PREFIX].some((prefix) => path.startsWith(prefix));
  for await (const { files } of streamRecord(write, run)) {
    yield files
      .filter(({ staged, path }) => staged === undefined && (!isHidden(path) || isRunFile(path)))
      .map(({ path }) => joinUrl(write.path, path))
      .filter(isInside);
  }
}
