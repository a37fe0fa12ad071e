import type { ReadStep } from "../../../protocol/plan.ts";
import { storageFor } from "../../../storage/registry.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import { isFolderUrl, relativeUrl } from "../../../storage/url.ts";
import { mapOrdered } from "../../../support/async.ts";
import { JobError } from "../../../support/errors.ts";
import type { Warning } from "../../../support/warnings.ts";
import type { ReadFormat } from "../format.ts";
import { isGlob, pathsOf, type Selection, selectionsOf } from "../layout/pattern.ts";
import { peekSuccess } from "../layout/success.ts";
import { isSelected, PassedOver } from "./passed-over.ts";
import { UrlMap } from "./url-map.ts";

const STATS_IN_FLIGHT = 32;

interface ListedPage {
  files: ObjectInfo[];
  /** How many objects the store gave, chosen or not. */
  scanned: number;
  /** What a path has passed over. It comes after the path's last file. */
  warnings?: Warning[];
}

/** Lists a source's files, each once, however many of its paths select it. */
export async function* listFiles(
  { extensions }: ReadFormat,
  step: ReadStep,
  signal?: AbortSignal,
): AsyncGenerator<ListedPage> {
  const paths = pathsOf(step.read);
  const seen = paths.length > 1 ? new UrlMap() : undefined;
  const isNew = ({ url }: ObjectInfo) => seen?.set(url, 0) === undefined;
  const isReadAnyway = namedBy(paths, extensions);
  const stat = async (path: string) => ({
    path,
    file: isFolderUrl(path) ? undefined : await storageFor(path, step.read.secretName).stat(path),
  });
  for await (const { path, file } of mapOrdered(paths, STATS_IN_FLIGHT, stat)) {
    const pages = file
      ? [{ files: [file], scanned: 1 }]
      : listPath(step, extensions, path, isReadAnyway, signal);
    for await (const page of pages) yield { ...page, files: page.files.filter(isNew) };
  }
}

/** Whether one of several paths asks for a file that another passes over. A plain folder never does. */
function namedBy(paths: string[], extensions: string[] | undefined): (url: string) => boolean {
  if (paths.length === 1) return () => false;
  let named: { files: Set<string>; selections: Selection[] } | undefined;
  return (url) => {
    named ??= {
      files: new Set(paths),
      selections: paths
        .filter((path) => isGlob(path) || path.includes("/_"))
        .map((path) => selectionsOf(path, extensions)[0]!),
    };
    return named.files.has(url) || named.selections.some((selection) => isSelected(url, selection));
  };
}

async function* listPath(
  step: ReadStep,
  extensions: string[] | undefined,
  path: string,
  isReadAnyway: (url: string) => boolean,
  signal?: AbortSignal,
): AsyncGenerator<ListedPage> {
  let found = false;
  let passedOver: string | undefined;
  for (const selection of selectionsOf(path, extensions)) {
    const { folder, namePrefix } = selection;
    const others = new PassedOver(step.name, extensions, selection, isReadAnyway);
    const options = { namePrefix, signal, onUnreadable: (url: string) => others.addUnreadable(url) };
    for await (const page of storageFor(folder, step.read.secretName).list(folder, options)) {
      const files: ObjectInfo[] = [];
      for (const file of page) {
        if (selection.matches(relativeUrl(folder, file.url))) files.push(file);
        else others.add(file.url);
      }
      found ||= files.length > 0;
      passedOver ??= page[0]?.url;
      yield { files, scanned: page.length };
    }
    if (!found) continue;
    const warnings = others.take();
    if (warnings.length > 0) yield { files: [], scanned: 0, warnings };
    return;
  }
  // A job without rows or a known schema leaves only its _SUCCESS, and the next job must not take that for a mistake.
  const isEmptyResult =
    passedOver !== undefined && (await peekSuccess(path, step.read.secretName))?.hasFiles === false;
  if (!isEmptyResult) throw noMatch(step, path, isGlob(path) ? undefined : extensions, passedOver);
}

function noMatch(
  step: ReadStep,
  path: string,
  extensions: string[] | undefined,
  passedOver: string | undefined,
): JobError {
  const rule = extensions
    ? `A folder gives its ${extensions.join(", ")} files; for others, use a glob such as ${path}/*.`
    : "`*` stays within a folder and `**` crosses folders.";
  const hint = passedOver
    ? `There are other files, such as ${passedOver}. ${rule} Names that start with _ or . are ignored.`
    : "Nothing is there. Check read.path: a relative one starts at the manifest's folder.";
  return new JobError("NoInputFiles", `Stage "${step.name}": no file matches ${path}. ${hint}`);
}
