import { isUtf8 } from "node:buffer";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { MAX_BUNDLE_BYTES, tooLarge } from "../../../operator/pods/code-bundle.ts";
import { scanCode } from "../../plan/code/scan.ts";
import type { JobSpec } from "../../spec/schema/job.ts";
import { isInside } from "../../storage/url.ts";
import { KiB } from "../../support/units.ts";
import { usageError } from "../options.ts";

/** The job is read and rewritten at each change of its status, so it must stay small. */
const MAX_INLINE_BYTES = 256 * KiB;

export interface LocalCode {
  /** The manifest's folder, or the nearest one above it that holds every file. */
  root: string;
  /** Relative to `root`. */
  paths: string[];
  /** Each file's text, when that is small enough to go in the job itself. */
  inline?: Record<string, string>;
}

/** The job's modules, what they import locally, and the files and folders in `included`. */
export function collectCode(spec: JobSpec, dir: string, included: string[]): LocalCode {
  const modules = Object.keys(scanCode(spec, dir).code).map((path) => resolve(dir, path));
  const files = [...new Set([...modules, ...included.flatMap((path) => filesAt(resolve(dir, path)))])];
  let root = dir;
  while (!files.every((file) => isInside(root, file))) root = dirname(root);
  const bytes = files.reduce((sum, file) => sum + statSync(file).size, 0);
  if (bytes > MAX_BUNDLE_BYTES) throw tooLarge(bytes, MAX_BUNDLE_BYTES);
  const paths = files.map((file) => relative(root, file));
  if (bytes > MAX_INLINE_BYTES) return { root, paths };
  const contents = paths.map((path) => [path, readFileSync(join(root, path))] as const);
  if (!contents.every(([, content]) => isUtf8(content))) return { root, paths };
  return {
    root,
    paths,
    inline: Object.fromEntries(contents.map(([path, content]) => [path, content.toString()])),
  };
}

/** Hidden files are left out of a folder: they are where credentials and checkouts live. */
function filesAt(path: string): string[] {
  if (!existsSync(path))
    throw usageError(`--include: there is no ${path}. Paths start at the manifest's folder.`);
  if (!statSync(path).isDirectory()) return [path];
  const names = readdirSync(path).filter((name) => !name.startsWith(".") && name !== "__pycache__");
  return names.flatMap((name) => filesAt(join(path, name)));
}
