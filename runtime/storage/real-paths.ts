import { realpathSync, rmdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { getOrInsert } from "../support/iterables.ts";
import { hasScheme, isInside } from "./url.ts";

/** `url` with the links resolved in as much of it as exists. */
export function realUrl(url: string): string {
  if (hasScheme(url) || dirname(url) === url) return url;
  try {
    return realpathSync.native(url);
  } catch {
    return join(realUrl(dirname(url)), basename(url));
  }
}

/** Tells whether a file really lies in `folder`, and is not just reached through a link to a folder elsewhere. */
export function containedIn(folder: string): (url: string) => boolean {
  if (hasScheme(folder)) return (url) => isInside(folder, url);
  const root = realUrl(folder);
  const answers = new Map<string, boolean>();
  return (url) => {
    const parent = dirname(url);
    return getOrInsert(answers, parent, () => isInside(root, realUrl(parent)));
  };
}

/** Removes the folders that removing `urls` has emptied, as happens by itself in S3. */
export function pruneFolders(root: string, urls: string[]): void {
  if (hasScheme(root)) return;
  for (let folder of new Set(urls.map((url) => dirname(url)))) {
    try {
      for (; !isInside(folder, root); folder = dirname(folder)) rmdirSync(folder);
    } catch {
      // It still holds something.
    }
  }
}
