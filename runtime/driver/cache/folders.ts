import { randomBytes } from "node:crypto";
import { peekSuccess, readSuccess, SUCCESS } from "../../connectors/files/layout/success.ts";
import { storageFor } from "../../storage/registry.ts";
import { baseName, joinUrl, relativeUrl } from "../../storage/url.ts";

/** Raise it when the folders' content or the meaning of a key changes. Caches of other versions are rebuilt. */
const CACHE_VERSION = 1;
/** The version, the key, and a part that keeps two jobs that fill at once apart. */
const FOLDER = /^(v\d+-[\da-f]{32})-[\da-f]{8}$/;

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

export async function findComplete(path: string, key: string): Promise<string | undefined> {
  for (const folder of await foldersIn(path))
    if (hasKey(folder, key) && (await isComplete(folder))) return folder;
  return undefined;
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
export async function removeStale(current: string): Promise<void> {
  const storage = storageFor(current);
  for (const folder of await foldersIn(pathOf(current))) {
    // With no _SUCCESS, a folder of the same rows may be another job's, which is still filling it.
    const isSame = labelOf(folder) === labelOf(current);
    if (isSame && (!(await peekSuccess(folder)) || (await isComplete(folder)))) continue;
    await storage.remove([joinUrl(folder, SUCCESS)]);
    await storage.removeFolder(folder);
  }
}
