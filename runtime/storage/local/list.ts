import { type Dirent, realpathSync, type Stats, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { errorCode, JobError } from "../../support/errors.ts";
import type { ListingOptions, ObjectInfo } from "../storage.ts";
import { folderPrefix } from "../url.ts";
import { explainFileError, isMissing } from "./errors.ts";
import { fileVersion } from "./read.ts";
import { TEMP_PREFIX } from "./write.ts";

const PAGE_SIZE = 1000;

/** Follows links. One that dangles or loops counts as missing. */
function statIfPresent(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (isMissing(error) || errorCode(error) === "ELOOP") return undefined;
    throw explainFileError(error, "stat", path);
  }
}

export function statFile(path: string): ObjectInfo | undefined {
  const stats = statIfPresent(path);
  return stats?.isFile() ? { url: path, size: stats.size, version: fileVersion(stats) } : undefined;
}

/** A folder's name ends in a slash, which also makes the walk's order that of an S3 listing. */
async function sortedNames(prefix: string, namePrefix: string): Promise<string[]> {
  const entries = await readdir(prefix, { withFileTypes: true }).catch((error: unknown) => {
    if (isMissing(error)) return [];
    throw explainFileError(error, "list", prefix);
  });
  const isFolder = (entry: Dirent) =>
    entry.isDirectory() || (entry.isSymbolicLink() && statIfPresent(prefix + entry.name)?.isDirectory());
  return entries
    .filter((entry) => !entry.name.startsWith(TEMP_PREFIX))
    .map((entry) => (isFolder(entry) ? `${entry.name}/` : entry.name))
    .filter((name) => name.startsWith(namePrefix) || (name.endsWith("/") && namePrefix.startsWith(name)))
    .sort();
}

/** Node cannot open a name that is not UTF-8 by the string it decodes to, and it must not pass for deleted. */
function checkName(path: string): void {
  if (!path.includes("\uFFFD") || statIfPresent(path)) return;
  throw new JobError("StorageError", `Cannot list ${path}: its name is not valid UTF-8. Rename it.`);
}

function realPrefix(prefix: string): string | undefined {
  try {
    return folderPrefix(realpathSync.native(prefix));
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw explainFileError(error, "list", prefix);
  }
}

/** Fills `page`, and yields its content whenever it is full. `above` holds the real paths walked to get here. */
async function* walk(
  prefix: string,
  namePrefix: string,
  above: string[],
  page: ObjectInfo[],
  onUnreadable: ListingOptions["onUnreadable"],
): AsyncGenerator<ObjectInfo[]> {
  const real = realPrefix(prefix);
  // A link to a folder that we are inside would list its files again, without end.
  if (real === undefined || above.some((folder) => folder.startsWith(real))) return;
  for (const name of await sortedNames(prefix, namePrefix)) {
    checkName(prefix + name);
    if (name.endsWith("/")) {
      yield* walk(prefix + name, namePrefix.slice(name.length), [...above, real], page, onUnreadable);
      continue;
    }
    const file = statFile(prefix + name);
    if (!file) onUnreadable?.(prefix + name);
    else if (page.push(file) === PAGE_SIZE) yield page.splice(0);
  }
}

export async function* listFiles(
  folder: string,
  namePrefix: string,
  onUnreadable?: ListingOptions["onUnreadable"],
): AsyncGenerator<ObjectInfo[]> {
  const page: ObjectInfo[] = [];
  yield* walk(folderPrefix(folder), namePrefix, [], page, onUnreadable);
  if (page.length > 0) yield page;
}
