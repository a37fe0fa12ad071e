import { randomBytes } from "node:crypto";
import { peekSuccess, readSuccess, SUCCESS } from "../../connectors/files/layout/success.ts";
import { fileChanges } from "../../plan/versions/changes.ts";
import type { CacheChoice } from "../../protocol/plan.ts";
import { storageFor } from "../../storage/registry.ts";
import type { ObjectInfo } from "../../storage/storage.ts";
import { baseName, joinUrl, relativeUrl } from "../../storage/url.ts";
import { getOrInsert } from "../../support/iterables.ts";
import type { Logger } from "../../support/log.ts";
import { type Contents, readContents, writeContents } from "./contents.ts";

/** Raise it when the folders' content or the meaning of a key changes. Version 1, without skipped rows, is still read. */
const CACHE_VERSION = 2;
/** The version, the key, and a part that keeps two jobs that fill at once apart. */
const FOLDER = /^(v\d+-[\da-f]{32})-[\da-f]{8}$/;

/** The rows that a job needs from the cache at `path`. */
export interface Wanted {
  path: string;
  key: string;
  /** The key in version 1. */
  firstKey: string;
  files: Contents["files"];
}

export function newFolder({ path, key }: Wanted): string {
  return joinUrl(path, `v${CACHE_VERSION}-${key}-${randomBytes(4).toString("hex")}`);
}

export function hasKey(folder: string, { key, firstKey }: Wanted): boolean {
  return [`v${CACHE_VERSION}-${key}`, `v1-${firstKey}`].includes(labelOf(folder)!);
}

/** The same for folders that hold the same rows. */
function labelOf(folder: string): string | undefined {
  return FOLDER.exec(baseName(folder))?.[1];
}

/** The cache's `path`, given one of its folders. */
export function pathOf(folder: string): string {
  return folder.slice(0, -baseName(folder).length);
}

/** The folders that Headrace has made under a cache's path. Whatever else is there is not its own. */
async function foldersIn(path: string): Promise<string[]> {
  const names = new Set<string>();
  for await (const page of storageFor(path).list(path, { namePrefix: "v" }))
    for (const { url } of page) names.add(relativeUrl(path, url).split("/")[0]!);
  return [...names].filter((name) => FOLDER.test(name)).map((name) => joinUrl(path, name));
}

/** A complete folder, with all that it builds on. */
export interface Found {
  folder: string;
  below: string[];
  /** Its files of skipped rows, by name. Absent in version 1. */
  letters?: Map<string, ObjectInfo>;
}

/** A folder that lacks no row, or else the one that has had rows added most often. */
export async function findComplete(wanted: Wanted, log: Logger): Promise<Found | undefined> {
  const { path, files } = wanted;
  const isWhole = once(isComplete);
  const all: Found[] = [];
  for (const folder of await foldersIn(path)) {
    const found = hasKey(folder, wanted) && (await inspect(folder, files, isWhole));
    if (found) all.push(found);
  }
  const rank = ({ below, letters }: Found) => (letters?.size === 0 ? Number.MAX_SAFE_INTEGER : below.length);
  const [best] = all.sort((a, b) => rank(b) - rank(a));
  if (best && Object.keys(files).length > 0 && !(await readContents(best.folder))) {
    log.warn(
      `An earlier release filled ${best.folder}. Delete it if ${Object.keys(files).join(" or ")} has changed since.`,
    );
    // A cache that cannot be written to can still be read, with this warning each time.
    await writeContents(best.folder, { files }).catch(() => {});
  }
  return best;
}

function once(check: (folder: string) => Promise<boolean>): typeof check {
  const answers = new Map<string, Promise<boolean>>();
  return (folder) => getOrInsert(answers, folder, () => check(folder));
}

async function inspect(
  folder: string,
  files: Wanted["files"],
  isWhole: typeof isComplete,
): Promise<Found | undefined> {
  if (!(await isWhole(folder))) return undefined;
  const contents = await readContents(folder);
  if (contents && !isCurrent(contents, files)) return undefined;
  if (baseName(folder).startsWith("v1-")) return { folder, below: [] };
  if (!contents) return undefined;
  const below = (contents.below ?? []).map((name) => joinUrl(pathOf(folder), baseName(name)));
  for (const other of below) if (!(await isWhole(other))) return undefined;
  const letters = new Map<string, ObjectInfo>();
  for (const [name, size] of Object.entries(contents.letters ?? {})) {
    const file = await storageFor(folder).stat(joinUrl(folder, baseName(name)));
    if (file?.size !== size) return undefined;
    letters.set(name, file);
  }
  return { folder, below, letters };
}

function isCurrent(contents: Contents, files: Wanted["files"]): boolean {
  return !contents.isPrivate && fileChanges(contents.files, files).length === 0;
}

/** Whether the folder was committed, and still has just the files that it had then. */
export async function isComplete(folder: string): Promise<boolean> {
  const sizes = new Map<string, number>();
  for await (const page of storageFor(folder).list(folder))
    for (const { url, size } of page) sizes.set(relativeUrl(folder, url), size);
  const files = (await readSuccess(folder))?.files;
  const visible = [...sizes.keys()].filter((path) => !/^[_.]/.test(path));
  return visible.length === files?.length && files.every(({ path, bytes }) => sizes.get(path) === bytes);
}

export async function isEmpty(folder: string): Promise<boolean> {
  for await (const page of storageFor(folder).list(folder)) if (page.length > 0) return false;
  return true;
}

/** Removes the folders that `current` replaces: those of other rows, and those of the same that are damaged. */
export async function removeStale({ folder: current, files = {} }: CacheChoice): Promise<void> {
  // With no _SUCCESS, a folder of the same rows may be another job's, which is still filling it.
  const isWhole = once(isComplete);
  const isGood = async (folder: string) =>
    !(await peekSuccess(folder)) || (await inspect(folder, files, isWhole));
  for (const folder of await foldersIn(pathOf(current)))
    if (labelOf(folder) !== labelOf(current) || !(await isGood(folder))) await removeCache(folder);
}

export async function removeCache(folder: string): Promise<void> {
  await storageFor(folder).remove([joinUrl(folder, SUCCESS)]);
  await storageFor(folder).removeFolder(folder);
}
