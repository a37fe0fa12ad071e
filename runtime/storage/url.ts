import { posix } from "node:path";
import { fileURLToPath } from "node:url";

const SCHEME = /^([a-z][a-z\d+.-]*):\/\//i;

/** The `s3` of `s3://bucket/key`. A path has none. */
export function schemeOf(url: string): string | undefined {
  return SCHEME.exec(url)?.[1];
}

/** Whether `url` starts like `https://`, and so is not a path. */
export function hasScheme(url: string): boolean {
  return SCHEME.test(url);
}

/** Whether `url` cannot name an object, because it ends in a slash or names a whole bucket. */
export function isFolderUrl(url: string): boolean {
  return url.endsWith("/") || (hasScheme(url) && !url.replace(SCHEME, "").includes("/"));
}

/** `folder` ending in exactly one slash. */
export function folderPrefix(folder: string): string {
  return `${trimSlashes(folder)}/`;
}

function trimSlashes(url: string): string {
  let end = url.length;
  while (url[end - 1] === "/") end--;
  return url.slice(0, end);
}

/** Joins with single slashes. The parts are not normalised, so check any that come from rows. */
export function joinUrl(folder: string, ...parts: string[]): string {
  let url = folder;
  for (const part of parts) if (part !== "") url = folderPrefix(url) + part.replace(/^\/+/, "");
  return url;
}

/** An absolute path, or a URL as it was. A relative path starts at `baseDir`. */
export function resolveUrl(baseDir: string, url: string): string {
  if (url.startsWith("file://")) return posix.resolve(fileURLToPath(url));
  if (hasScheme(url)) return url;
  if (hasScheme(baseDir) && !url.startsWith("/")) return joinUrl(baseDir, posix.normalize(url));
  return posix.resolve(baseDir, url);
}

function normalized(url: string): string {
  return trimSlashes(hasScheme(url) ? url : posix.normalize(url));
}

/** Whether `url` is `folder` itself or lies below it. */
export function isInside(folder: string, url: string): boolean {
  return `${normalized(url)}/`.startsWith(`${normalized(folder)}/`);
}

/** What follows `folder` in a URL that lies inside it. */
export function relativeUrl(folder: string, url: string): string {
  const prefix = folderPrefix(folder);
  if (url.startsWith(prefix)) return url.slice(prefix.length);
  if (!isInside(folder, url)) throw new Error(`${url} is not inside ${folder}.`);
  return normalized(url).slice(normalized(folder).length + 1);
}

export function baseName(url: string): string {
  const trimmed = trimSlashes(url);
  return trimmed.slice(trimmed.lastIndexOf("/") + 1);
}
