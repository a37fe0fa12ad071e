import { randomUUID } from "node:crypto";
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { tempDir, writeFiles } from "../../support/jobs.ts";

export const COMPAT = join(import.meta.dirname, "..");
export const RELEASE = "fe1f167";
/** The paths of input files go into partitions' digests and caches' keys, so they cannot be moved. */
export const INPUTS = "/tmp/headrace-compat";

/** Stands for the job's folder, which the journal and `_LINEAGE` hold as an absolute path. */
const FOLDER = "@FOLDER@";
/** A local input's version is its size and time. */
const MODIFIED_SECONDS = 1_700_000_000;

export type Files = Record<string, Uint8Array>;
/** A journal's segment is kept as its lines, so that it can be read and moved to another folder. */
type Stored = { text: string } | { gzippedLines: string[] } | { base64: string };

export function recorded<T>(name: string): T {
  return JSON.parse(readFileSync(join(COMPAT, RELEASE, `${name}.json`), "utf8")) as T;
}

export function filesUnder(dir: string): Files {
  const paths = readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
  return Object.fromEntries(paths.sort().map((path) => [relative(dir, path), readFileSync(path)]));
}

export function pack(files: Files, dir: string): Record<string, Stored> {
  const store = (path: string, bytes: Buffer): Stored => {
    const portable = (text: Buffer) => text.toString().replaceAll(dir, FOLDER);
    if (path.includes("/journal/")) return { gzippedLines: portable(gunzipSync(bytes)).split("\n") };
    const isText = !bytes.includes(0) && Buffer.from(bytes.toString()).equals(bytes);
    return isText ? { text: portable(bytes) } : { base64: bytes.toString("base64") };
  };
  return Object.fromEntries(
    Object.entries(files).map(([path, bytes]) => [path, store(path, Buffer.from(bytes))]),
  );
}

export function unpack(name: string, dir: string): Files {
  const load = (stored: Stored) => {
    if ("base64" in stored) return Buffer.from(stored.base64, "base64");
    if ("text" in stored) return Buffer.from(stored.text.replaceAll(FOLDER, dir));
    return gzipSync(stored.gzippedLines.join("\n").replaceAll(FOLDER, dir));
  };
  const entries = Object.entries(recorded<Record<string, Stored>>(name));
  return Object.fromEntries(entries.map(([path, stored]) => [path, load(stored)]));
}

/** Other tests may be reading the inputs, so each file is replaced at once, by one of the same version. */
function placeInputs(): void {
  for (const [path, bytes] of Object.entries(unpack("inputs", INPUTS))) {
    const [temp, file] = [join(INPUTS, `.${randomUUID()}`), join(INPUTS, path)];
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(temp, bytes);
    utimesSync(temp, MODIFIED_SECONDS, MODIFIED_SECONDS);
    renameSync(temp, file);
  }
}

/** A new folder with the jobs' manifests and code. */
export function jobFolder(): string {
  placeInputs();
  const dir = tempDir();
  cpSync(join(COMPAT, "jobs"), dir, { recursive: true });
  return dir;
}

/** A new folder that is as the release left it, but for the files that `isLost` picks. */
export function restore(name: string, isLost: (path: string) => boolean = () => false): string {
  const dir = jobFolder();
  writeFiles(dir, Object.fromEntries(Object.entries(unpack(name, dir)).filter(([path]) => !isLost(path))));
  return dir;
}
