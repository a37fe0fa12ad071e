// Finds the files and models that a stage's arguments name, and their versions. Any text may be a path, so each is tried.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { findStore, isRemote, storageFor } from "../../storage/registry.ts";
import type { ObjectInfo } from "../../storage/storage.ts";
import { isFolderUrl, isInside, relativeUrl, resolveUrl } from "../../storage/url.ts";
import { mapOrdered } from "../../support/async.ts";
import { orUndefined } from "../../support/errors.ts";
import { MiB } from "../../support/units.ts";
import { UNKNOWN_VERSION } from "./changes.ts";

/** Local files are hashed up to this many bytes for each stage. The rest go by size and modification time. */
const HASHED_BYTES = 16 * MiB;
const MAX_FOLDER_FILES = 1000;
const MAX_NAME_CHARS = 1024;
const LOOKUPS_IN_FLIGHT = 32;
/** A stage may reach a bucket with credentials or an endpoint that the driver does not have. */
const REMOTE_WAIT_MS = 10_000;

/** Most folders that a stage is given hold data or its output. One holds a model if its argument or a file says so. */
const MODEL_ARGUMENT = /model|weight|checkpoint|ckpt|tokenizer|adapter/i;
const MODEL_FILE =
  /^(config\.json|(model|weights)\.[^/]+|[^/]+\.(safetensors|onnx|gguf|pt|pth|ckpt|pb|keras|tflite))$/i;

/** Only the whole key, since a stage reads its `output_labels` or `cached_weights`. */
const WRITTEN_ARGUMENT =
  /^(out|output|dest|destination|log|cache|tmp|temp|scratch)[-_]?(dir|directory|folder|path|file|url|uri|db)?$/i;

interface Named {
  /** The key that the text stands under. */
  argument: string;
  name: string;
}

/** By name, as the arguments spell it. Logs, outputs and empty files are left out, since a stage writes those. */
export async function namedFiles(args: object, codeDir: string): Promise<Record<string, string>> {
  const versions = new Map<string, string>();
  const budget = { bytes: HASHED_BYTES };
  const ended = new AbortController();
  const tooLate = sleep(REMOTE_WAIT_MS, undefined, { signal: ended.signal }).catch(() => undefined);
  const lookUp = async (named: Named) => {
    const url = orUndefined(() => resolveUrl(codeDir, named.name));
    if (url === undefined || !findStore(url) || isInside(url, codeDir))
      return { ...named, url: "", files: [] };
    const found = filesAt(url, named);
    const files = await (isRemote(url)
      ? Promise.race([found, tooLate]).catch(() => undefined)
      : found.catch(() => []));
    return { ...named, url, files };
  };
  try {
    for await (const { name, url, files } of mapOrdered(namesIn(args), LOOKUPS_IN_FLIGHT, lookUp)) {
      if (versions.has(name) || files?.length === 0) continue;
      versions.set(name, files ? await versionOf(url, files, budget) : UNKNOWN_VERSION);
    }
  } finally {
    ended.abort();
  }
  return Object.fromEntries(versions);
}

/** The present versions of the files that `namedFiles` has found. */
export function sameFilesNow(
  files: Record<string, string>,
  codeDir: string,
): Promise<Record<string, string>> {
  return namedFiles({ model: Object.keys(files) }, codeDir);
}

/** In the order of the keys, which the API server does not keep. */
function* namesIn(value: unknown, argument = ""): Generator<Named> {
  if (typeof value === "string" && WRITTEN_ARGUMENT.test(argument)) return;
  if (typeof value === "string" && value.length <= MAX_NAME_CHARS) yield { argument, name: value };
  else if (Array.isArray(value)) for (const item of value) yield* namesIn(item, argument);
  else if (typeof value === "object" && value !== null)
    for (const key of Object.keys(value).sort()) yield* namesIn(Reflect.get(value, key), key);
}

function isContent({ url, size }: ObjectInfo): boolean {
  return size > 0 && !url.endsWith(".log");
}

async function filesAt(url: string, { argument }: Named): Promise<ObjectInfo[]> {
  const storage = storageFor(url);
  const file = isFolderUrl(url) ? undefined : await storage.stat(url);
  if (file) return [file].filter(isContent);
  const files: ObjectInfo[] = [];
  for await (const page of storage.list(url)) if (files.push(...page) > MAX_FOLDER_FILES) return [];
  const paths = files.map((one) => relativeUrl(url, one.url));
  if (!MODEL_ARGUMENT.test(argument) && !paths.some((path) => MODEL_FILE.test(path))) return [];
  return files.filter((one, at) => isContent(one) && !/(^|\/)(\.|__pycache__\/)/.test(paths[at]!));
}

/** A hash survives a fresh checkout, and the unpacking of code in each new pod. */
async function versionOf(url: string, files: ObjectInfo[], budget: { bytes: number }): Promise<string> {
  const hash = createHash("sha256");
  for (const file of files) {
    hash.update(JSON.stringify([relativeUrl(url, file.url), file.size]));
    const isHashed = !isRemote(url) && file.size <= budget.bytes;
    if (isHashed) budget.bytes -= file.size;
    const content = isHashed
      ? await storageFor(url)
          .read(file.url)
          .catch(() => undefined)
      : undefined;
    hash.update(content ?? file.version);
  }
  return hash.digest("hex").slice(0, 32);
}
