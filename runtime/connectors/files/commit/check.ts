import type { Plan, ReadStep, WriteStep } from "../../../protocol/plan.ts";
import { storageFor, storeOf } from "../../../storage/registry.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import { isInside, joinUrl, relativeUrl } from "../../../storage/url.ts";
import { InvalidJobError } from "../../../support/errors.ts";
import { realUrl } from "../layout/local.ts";
import { commitMarker, type FileSink, isFileSink, SUCCESS } from "../layout/paths.ts";
import { isHidden, pathsOf } from "../layout/pattern.ts";
import { peekSuccess } from "../layout/success.ts";
import { selectionsOf } from "../list/files.ts";
import { appendProblem } from "./append.ts";
import { checkFeedback } from "./feedback.ts";
import { unfinishedOverwrite } from "./other-runs.ts";
import { type CommitRecord, listRecords } from "./record.ts";

type SinkStep = WriteStep & { write: FileSink };

export interface CheckOptions {
  run: string;
  /** What must survive besides the input. */
  keep?: string[];
  /** Picks the commits that are about to be rolled back. What their sinks hold has to be checked after that. */
  replaces?: (record: CommitRecord) => boolean;
}

/** Refuses, before any work, sinks that the commit would refuse or that would destroy input. */
export async function checkSinks(plan: Plan, options: CheckOptions): Promise<void> {
  const steps = plan.stages.flatMap((stage) => stage.steps);
  const sinks = steps.filter((step): step is SinkStep => step.kind === "write" && isFileSink(step.write));
  // A cache is the one folder that a job both writes and reads.
  const sources = steps
    .filter((step) => step.kind === "read")
    .filter(({ name }) => !Object.hasOwn(plan.caches ?? {}, name));
  const deadLetters = steps.flatMap((step) => step.skip?.deadLetter ?? []);
  for (const sink of sinks) {
    const others = sinks.filter((other) => other.name !== sink.name).map((other) => other.write.path);
    checkOverlap(sink, [...others, ...deadLetters]);
  }
  await Promise.all(sinks.map((sink) => checkSink(sink, sources, options)));
  checkFeedback(steps, sources);
}

/** Whether `url` is `folder`, or would be listed among its data. */
function showsIn(folder: string, url: string): boolean {
  const [root, real] = [realUrl(folder), realUrl(url)];
  return (
    isInside(root, real) && (isInside(real, root) || !isHidden(relativeUrl(root, real).replace(/\/$/, "")))
  );
}

function checkOverlap({ name, write }: SinkStep, outputs: string[]): void {
  const inner = outputs.find((url) => showsIn(write.path, url));
  if (inner === undefined) return;
  throw new InvalidJobError(
    "SinksOverlap",
    `Stage "${name}" writes to ${write.path}, and the job also writes to ${inner}. ` +
      "Give each sink and dead-letter path a folder of its own, with none inside another.",
  );
}

async function checkSink(sink: SinkStep, sources: ReadStep[], options: CheckOptions): Promise<void> {
  const { write } = sink;
  const { run, keep = [], replaces = () => false } = options;
  const storage = storageFor(write.path, write.secretName);
  const [earlier, marker, records] = await Promise.all([
    peekSuccess(write.path, write.secretName),
    storage.stat(commitMarker(write, run)),
    listRecords(write),
    checkIsFolder(sink),
  ]);
  if (marker || earlier?.head.run === run || records.some((record) => record.run === run)) return;
  if (write.mode === "overwrite") return checkOverwrite(sink, sources, keep);
  if (records.some(replaces)) return;
  for (const record of records) {
    const problem = await unfinishedOverwrite(write, record);
    if (problem) throw new InvalidJobError("SinkInUse", `Stage "${sink.name}": ${problem}`);
  }
  if (write.mode === "append") {
    const problem = earlier && appendProblem(write, earlier.head);
    if (problem) throw new InvalidJobError("OutputExists", `Stage "${sink.name}": ${problem}`);
    return;
  }
  for await (const page of storage.list(write.path)) {
    const problem = existingData(write, page);
    if (problem) throw new InvalidJobError("OutputExists", `Stage "${sink.name}": ${problem}`);
  }
}

async function checkIsFolder({ name, write }: SinkStep): Promise<void> {
  if (!storeOf(write.path).hasFolders || !(await storageFor(write.path).stat(write.path))) return;
  throw new InvalidJobError(
    "OutputExists",
    `Stage "${name}": ${write.path} is a file, but a sink's path is a folder. Choose another path.`,
  );
}

/** What `errorIfExists` has to say about a listing of the sink. */
export function existingData(write: FileSink, listing: ObjectInfo[]): string | undefined {
  const isData = (relative: string) => relative === SUCCESS || !isHidden(relative);
  const found = listing.find(({ url }) => isData(relativeUrl(write.path, url)));
  return (
    found &&
    `${write.path} already holds data, such as ${relativeUrl(write.path, found.url)}. ` +
      "Set write.mode to overwrite or append, or choose another path."
  );
}

async function checkOverwrite({ name, write }: SinkStep, sources: ReadStep[], keep: string[]): Promise<void> {
  const refuse = (what: string) =>
    new InvalidJobError(
      "SinkHoldsInput",
      `Stage "${name}" would overwrite ${write.path}, which holds ${what}. Write to another folder.`,
    );
  const kept = keep.find((url) => showsIn(write.path, url));
  if (kept !== undefined) throw refuse(`the job's own files in ${kept}`);
  for (const source of sources) {
    for (const path of pathsOf(source.read)) {
      const input = await inputInside(write, path, source.read.format);
      if (input !== undefined) throw refuse(`${input}, the input of stage "${source.name}"`);
    }
  }
}

async function inputInside(write: FileSink, path: string, format?: string): Promise<string | undefined> {
  const root = realUrl(write.path);
  for (const selection of selectionsOf(path, format)) {
    const folder = realUrl(selection.folder);
    if (showsIn(root, folder)) return path;
    if (!isInside(folder, root)) continue;
    // The source's folder is above the sink's, which is harmless unless it selects a file there.
    for await (const page of storageFor(root, write.secretName).list(root)) {
      const chosen = page.find(({ url }) => selection.matches(relativeUrl(folder, url)));
      if (chosen) return joinUrl(write.path, relativeUrl(root, chosen.url));
    }
  }
  return undefined;
}
