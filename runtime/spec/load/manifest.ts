import { createReadStream } from "node:fs";
import { dirname, resolve } from "node:path";
import { errorCode, InvalidJobError, messageOf } from "../../support/errors.ts";
import { formatBytes, MiB } from "../../support/units.ts";
import { KIND } from "../schema/job.ts";
import {
  describeErrors,
  invalidSpec,
  isMapping,
  type Path,
  startsWith,
  type ValidationError,
  valueAt,
} from "../validate/errors.ts";
import { validateJob } from "../validate/validate.ts";
import { parseDocuments, type SourceDocument } from "./documents.ts";
import { applyOverride, type Override } from "./overrides.ts";

export const MAX_MANIFEST_BYTES = 2 * MiB;

const READ_PROBLEMS: Record<string, string> = {
  ENOENT: "does not exist. Give the path of a manifest.",
  EISDIR: "is a folder. Give the path of the manifest in it.",
  EACCES: "cannot be read. Check its permissions.",
};

/** A manifest as it was read, which may be invalid. */
export interface ManifestFile {
  /** As the user named it. */
  file: string;
  /** The folder that relative paths start from. */
  dir: string;
  /** The job after `--set`, without defaults. */
  source: unknown;
  /** The file's other documents. */
  others: unknown[];
  /** The data of the ConfigMaps among them, by name. */
  configMaps: Record<string, Record<string, string>>;
  /** One error that lists validation errors in the file's order, each with its line. */
  toError(errors: ValidationError[], reason?: string): InvalidJobError;
}

/** Reads a YAML or JSON manifest, and does not validate it. `-` is standard input. `sets` are `PATH=VALUE`. */
export async function readManifest(file: string, sets: string[] = []): Promise<ManifestFile> {
  const documents = parseDocuments(await readBounded(file), file).flatMap(itemsOfList);
  const document = pickJob(documents, file);
  const source = document.value;
  const overrides = sets.map((assignment) => applyOverride(source, assignment));
  if (overrides.length > 0) keepAsText(source, overrides);
  const others = documents.filter((one) => one !== document).map(({ value }) => value);

  function located(error: ValidationError): ValidationError {
    const isOverridden = overrides.some(({ changed }) => startsWith(error.path, changed));
    if (isOverridden) return { ...error, field: `${error.field} (from --set)` };
    return { ...error, ...document.locate(error.path) };
  }

  return {
    file,
    dir: file === "-" ? process.cwd() : dirname(resolve(file)),
    source,
    others,
    configMaps: configMapsIn(others),
    toError(errors, reason = "InvalidSpec") {
      const ordered = errors
        .map(located)
        .sort((a, b) => (a.line ?? 0) - (b.line ?? 0) || (a.column ?? 0) - (b.column ?? 0));
      return new InvalidJobError(reason, describeErrors(ordered, file));
    },
  };
}

async function readBounded(file: string): Promise<Uint8Array> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of (file === "-"
      ? process.stdin
      : createReadStream(file)) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > MAX_MANIFEST_BYTES) break;
    }
  } catch (error) {
    const problem = READ_PROBLEMS[errorCode(error) ?? ""] ?? `cannot be read: ${messageOf(error)}`;
    throw invalidSpec(`${file} ${problem}`, { cause: error });
  }
  if (size <= MAX_MANIFEST_BYTES) return Buffer.concat(chunks);
  throw invalidSpec(
    `${file} is larger than ${formatBytes(MAX_MANIFEST_BYTES)}, the limit for a manifest. ` +
      "Keep code and data in files of their own, and name inputs by folder or glob.",
  );
}

/** `kubectl get -o yaml` wraps what it finds in a List. */
function itemsOfList(document: SourceDocument): SourceDocument[] {
  const items = valueAt(document.value, ["items"]);
  if (valueAt(document.value, ["kind"]) !== "List" || !Array.isArray(items)) return [document];
  return items.map((value: unknown, index) => ({
    value,
    locate: (path: Path) => document.locate(["items", index, ...path]),
  }));
}

function pickJob(documents: SourceDocument[], file: string): SourceDocument {
  const jobs = documents.filter(({ value }) => valueAt(value, ["kind"]) === KIND);
  if (jobs.length > 1) {
    const lines = jobs.slice(0, 5).map((job) => job.locate([]).line);
    throw invalidSpec(
      `${file} holds ${jobs.length} jobs, at lines ${lines.join(", ")}. Give each a file of its own.`,
    );
  }
  // With a misspelt kind, the validator has more to say than "no job".
  const likely =
    documents.length === 1 ? documents[0] : documents.find(({ value }) => valueAt(value, ["spec", "stages"]));
  const job = jobs[0] ?? likely;
  if (!job) throw invalidSpec(`${file} holds no job. Add a document with "kind: ${KIND}".`);
  return job;
}

/** A shell removes quotes, so `path=2024` means text wherever a number is refused and text is not. */
function keepAsText(source: unknown, overrides: Override[]): void {
  const { errors } = validateJob(source);
  for (const { path, text } of overrides) {
    const parent = valueAt(source, path.slice(0, -1));
    const wantsText = errors.some(
      (error) => error.path.join() === path.join() && error.message.startsWith("must be text"),
    );
    if (wantsText) (parent as Record<string | number, unknown>)[path.at(-1)!] = text;
  }
}

function configMapsIn(documents: unknown[]): ManifestFile["configMaps"] {
  const entries = documents.flatMap((document) => {
    const name = valueAt(document, ["metadata", "name"]);
    const data = valueAt(document, ["data"]);
    if (valueAt(document, ["kind"]) !== "ConfigMap" || typeof name !== "string" || !isMapping(data))
      return [];
    // The keys that Kubernetes allows, none of which can leave a folder.
    const files = Object.entries(data).filter(
      ([key, text]) => /^(?!\.\.?$)[\w.-]+$/.test(key) && typeof text === "string",
    );
    return [[name, Object.fromEntries(files) as Record<string, string>] as const];
  });
  return Object.fromEntries(entries);
}
