import { baseName, hasScheme } from "../../../storage/url.ts";
import { JobError, truncate } from "../../../support/errors.ts";
import type { Placement } from "./paths.ts";
import { isHidden } from "./pattern.ts";

const MAX_SEGMENT_BYTES = 255;
const MAX_NAME_BYTES = 900;

/** The name under the sink for a row's value: a relative path as it is, or the last part of an absolute one. */
export function fileNameFor(
  value: string,
  extension: string | undefined,
): { name: string } | { problem: string } {
  if (value.split(/[/\\]/).includes("..")) return { problem: "it has a .. part" };
  const relative =
    value.startsWith("/") || hasScheme(value) ? baseName(value) : value.replace(/^(\.\/)+/, "");
  const segments = relative.split("/");
  if (segments.includes("")) return { problem: "it is empty or has an empty part" };
  if (/\p{Cc}|\p{Cs}/u.test(relative)) return { problem: "it has a control character" };
  if (isHidden(relative)) return { problem: "a part of it starts with _ or ., which readers ignore" };
  const name = extension ? `${relative.replace(/\.[^./]*$/, "")}.${extension.replace(/^\./, "")}` : relative;
  const isLong = name.split("/").some((segment) => Buffer.byteLength(segment) > MAX_SEGMENT_BYTES);
  if (isLong || Buffer.byteLength(name) > MAX_NAME_BYTES) {
    return { problem: `it is over ${MAX_NAME_BYTES} bytes, or a part of it over ${MAX_SEGMENT_BYTES}` };
  }
  return { name };
}

export function duplicateName(folder: string, name: string): JobError {
  return new JobError(
    "DuplicateFileName",
    `Two rows give the name "${truncate(name, 200)}" in ${folder}, so one would replace the other. ` +
      "Give each row its own value in write.nameColumn; a relative path keeps its folders.",
  );
}

/** No two files may share a name, and no file may have the name of another's folder. */
export function checkDistinct(folder: string, placements: Placement[]): void {
  const names = new Set<string>();
  for (const { path } of placements) {
    if (names.has(path)) throw duplicateName(folder, path);
    names.add(path);
  }
  for (const name of names) {
    for (let slash = name.indexOf("/"); slash > 0; slash = name.indexOf("/", slash + 1)) {
      if (names.has(name.slice(0, slash))) throw duplicateName(folder, name.slice(0, slash));
    }
  }
}
