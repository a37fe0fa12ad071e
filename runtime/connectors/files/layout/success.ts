// Reads `_SUCCESS`, the list of a committed folder's files. Caches and `headrace lineage` rely on it too.
import type { Columns } from "../../../data/types/model.ts";
import type { Origins, Revisions } from "../../../protocol/work.ts";
import { joinUrl } from "../../../storage/url.ts";
import { checkVersion } from "../../../support/errors.ts";
import { type ListPage, readList } from "./json-list.ts";
import type { FileSinkSpec } from "./paths.ts";

export const SUCCESS = "_SUCCESS";
export const LINEAGE_PREFIX = "_LINEAGE-";
export const INPUTS_PREFIX = "_INPUTS-";
export const SUCCESS_VERSION = 1;

export interface SuccessFile {
  /** Relative to the sink. */
  path: string;
  rows: number;
  bytes: number;
  /** The run that wrote it: under `append`, not always the last. */
  run: string;
  task: number;
  origins: Origins;
  /** Present if the run took up a change before it finished the file. `_LINEAGE` has the versions of each. */
  revisions?: Revisions;
  /** `overwritePartitions` has replaced other files of its run. */
  partial?: true;
}

/** All of `_SUCCESS` but its files. */
export interface SuccessHead {
  version: number;
  run: string;
  job: string;
  format: string;
  partitionBy: string[];
  schema: Columns;
  /** Present if the sink holds inputs, which `_INPUTS-RUN` lists: the fields of `write` that all its files must share. */
  incremental?: Record<string, string | boolean>;
}

/** The content of `_SUCCESS`. */
interface Success extends SuccessHead {
  files: SuccessFile[];
}

/** What the start of `_SUCCESS` tells. */
export interface SuccessSummary {
  head: SuccessHead;
  hasFiles: boolean;
  hasRows: boolean;
}

/** Gives no page when there is no `_SUCCESS`, or when it is another engine's: Spark leaves an empty one. */
export function streamSuccess(
  folder: string,
  secretName?: string,
): AsyncGenerator<ListPage<SuccessHead, SuccessFile>> {
  const url = joinUrl(folder, SUCCESS);
  return readList<SuccessHead, SuccessFile>(url, secretName, ({ version, run, schema }) => {
    if (typeof version !== "number" || typeof run !== "string") return false;
    checkVersion(url, version, SUCCESS_VERSION);
    return Array.isArray(schema);
  });
}

export async function peekSuccess(folder: string, secretName?: string): Promise<SuccessSummary | undefined> {
  // Files without rows are listed only when there are no others, so the first page speaks for all.
  for await (const { head, files } of streamSuccess(folder, secretName))
    return { head, hasFiles: files.length > 0, hasRows: files.some(({ rows }) => rows > 0) };
  return undefined;
}

/** Holds every entry in memory. For a sink of any size, use `streamSuccess` or `peekSuccess`. */
export async function readSuccess(folder: string, secretName?: string): Promise<Success | undefined> {
  const pages = [];
  for await (const page of streamSuccess(folder, secretName)) pages.push(page);
  return pages[0] && { ...pages[0].head, files: pages.flatMap(({ files }) => files) };
}

/** Whether a run's commit is complete. With `byFiles`, for a run that has rows, its files must be listed too. */
export async function listsRun(
  { path, secretName }: FileSinkSpec,
  run: string,
  { byFiles = false } = {},
): Promise<boolean> {
  for await (const { head, files } of streamSuccess(path, secretName))
    if ((head.run === run && !byFiles) || files.some((file) => file.run === run)) return true;
  return false;
}
