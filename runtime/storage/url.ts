import { posix } from "node:path";
import { fileURLToPath } from "node:url";
import { JobError } from "../support/errors.ts";

const S3_SCHEME = "s3://";
const ANY_SCHEME = /^[a-z][a-z\d+.-]*:\/\//i;

export function isS3Url(url: string): boolean {
  return url.startsWith(S3_SCHEME);
}

/** Whether `url` starts like `https://`, and so is not a path. */
export function hasScheme(url: string): boolean {
  return ANY_SCHEME.test(url);
}

/** A key is taken as written: `%`, `+`, `?` and `#` are ordinary characters in it. */
export function parseS3Url(url: string): { bucket: string; key: string } {
  const rest = url.slice(S3_SCHEME.length);
  const slash = rest.indexOf("/");
  const bucket = slash < 0 ? rest : rest.slice(0, slash);
  if (!isS3Url(url) || !/^[\w.-]+$/.test(bucket)) {
    // The URL is not repeated: `s3://key:secret@bucket` is one way to get here.
    throw new JobError(
      "InvalidUrl",
      "An S3 URL is written s3://bucket/key, and a bucket's name has only letters, digits, dots and hyphens. " +
        "The endpoint and the keys come from the AWS_* variables, not from the URL.",
    );
  }
  return { bucket, key: slash < 0 ? "" : rest.slice(slash + 1) };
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
