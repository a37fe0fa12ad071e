import { randomBytes } from "node:crypto";
import { peekSuccess, readSuccess, SUCCESS } from "../../connectors/files/layout/success.ts";
import { fileChanges } from "../../plan/versions/changes.ts";
import type { CacheChoice } from "../../protocol/plan.ts";
import { storageFor } from "../../storage/registry.ts";
import { baseName, joinUrl, relativeUrl } from "../../storage/url.ts";
import type { Logger } from "../../support/log.ts";
import { type Contents, readContents, writeContents } from "./contents.ts";

/** Raise it when the folders' content or the meaning of a key changes. Caches of other versions are rebuilt. */
const CACHE_VERSION = 1;
/** The version, the key, and a part that keeps two jobs that fill at once apart. */
const FOLDER = /^(v\d+-[\da-f]{32})-[\da-f]{8}$/;

/** The rows that a job needs from the cache at `path`. */
export interface Wanted {
  path: string;
  key: string;
  files: Contents["files"];
}

export function newFolder(path: string, key: string): string {
  return joinUrl(path, `v${CACHE_VERSION}-${key}-${randomBytes(4).toString("hex")}`);
}

export function hasKey(folder: string, key: string): boolean {
  return labelOf(folder) === `v${CACHE_VERSION}-${key}`;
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

export async function findComplete({ path, key, files }: Wanted, log: Logger): Promise<string | undefined> {
  for (const folder of await foldersIn(path)) {
    if (!hasKey(folder, key) || !(await isComplete(folder))) continue;
    const contents = await readContents(folder);
    if (contents && !isCurrent(contents, files)) continue;
    if (!contents && Object.keys(files).length > 0) {
      log.warn(
        `An earlier release filled ${folder}. Delete it if ${Object.keys(files).join(" or ")} has changed since.`,
      );
      // A cache that cannot be written to can still be read, with this warning each time.
      await writeContents(folder, { files }).catch(() => {});
    }
    return folder;
  }
  return undefined;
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

/** Removes the folders that `current` replaces: those of other rows, and those of the same that are damaged. */
export async function removeStale({ folder: current, files = {} }: CacheChoice): Promise<void> {
  // With no _SUCCESS, a folder of the same rows may be another job's, which is still filling it.
  const isGood = async (folder: string) =>
    !(await peekSuccess(folder)) ||
    ((await isComplete(folder)) && isCurrent((await readContents(folder)) ?? { files }, files));
  for (const folder of await foldersIn(pathOf(current)))
    if (labelOf(folder) !== labelOf(current) || !(await isGood(folder))) await removeCache(folder);
}

export async function removeCache(folder: string): Promise<void> {
  await storageFor(folder).remove([joinUrl(folder, SUCCESS)]);
  await storageFor(folder).removeFolder(folder);
}
