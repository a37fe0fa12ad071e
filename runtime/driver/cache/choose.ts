import { createHash } from "node:crypto";
import { sourceOf } from "../../connectors/read.ts";
import { logicalGraph } from "../../plan/logical/build.ts";
import { cacheKey } from "../../plan/logical/cache-key.ts";
import { type LogicalGraph, stepOfKind, upstreamOf } from "../../plan/logical/graph.ts";
import { neededNodes } from "../../plan/passes/caches.ts";
import { cachesLeftOut, planIncremental } from "../../plan/passes/incremental.ts";
import { fileChanges } from "../../plan/versions/changes.ts";
import type { CacheChoice, CacheChoices, ReadStep, Step, TransformStep } from "../../protocol/plan.ts";
import type { JobSpec } from "../../spec/schema/job.ts";
import { findStore, storageFor } from "../../storage/registry.ts";
import { folderPrefix, resolveUrl } from "../../storage/url.ts";
import type { Logger } from "../../support/log.ts";
import type { DriverOptions } from "../api.ts";
import { hasSucceeded, peekJournal, runOf } from "../journal/entries.ts";
import { NO_HISTORY } from "../journal/read.ts";
import { findComplete, hasKey, isComplete, newFolder, pathOf, type Wanted } from "./folders.ts";
import { type Unfinished, unfinishedCaches } from "./unfinished.ts";

/** The arguments of built-ins that name a file. */
const FILE_ARGS = ["model", "tokenizer"];

interface ChooseOptions extends Pick<
  DriverOptions,
  "codeDir" | "versions" | "onChange" | "stateUrl" | "fresh" | "whenFinished" | "log"
> {
  baseDir: string;
}

/** Decides, for each `cache` stage, whether the job reads it or fills it. An unfinished run keeps its decisions. */
export async function chooseCaches({ stages }: JobSpec, options: ChooseOptions): Promise<CacheChoices> {
  const { stateUrl, baseDir, log } = options;
  const entries = options.fresh ? NO_HISTORY : await peekJournal(stateUrl);
  if (hasSucceeded(entries) && options.whenFinished === "report") return runOf(entries)?.plan.caches ?? {};
  const whole = logicalGraph(stages, { baseDir });
  for (const stage of cachesLeftOut(whole))
    log.info("This cache is not used, since the incremental sink below it keeps finished rows already.", {
      stage,
    });
  const graph = planIncremental(whole);
  const unfinished = unfinishedCaches(entries, graph, options);

  const versions = new Map<string, Promise<unknown>>();
  const versionOnce = (step: Step) =>
    versions.get(step.name) ?? versions.set(step.name, versionOf(step, options)).get(step.name)!;
  const choices: CacheChoices = {};
  for (const { name, path } of graph.flatMap((node) => stepOfKind(node, "cache") ?? []).toReversed()) {
    if (!neededNodes(graph, choices).some((node) => node.name === name)) continue;
    const wanted = {
      path,
      key: await cacheKey(graph, name, versionOnce),
      files: filesAbove(graph, name, options),
    };
    const stageLog = log.with({ stage: name });
    choices[name] =
      (await goOnWith(name, wanted, unfinished, stageLog)) ?? (await chooseAnew(wanted, stageLog));
  }
  return choices;
}

async function chooseAnew(wanted: Wanted, log: Logger): Promise<CacheChoice> {
  const { path, key, files } = wanted;
  const found = await findComplete(wanted, log);
  log.info(
    found
      ? `Reading the cache in ${path}.`
      : `Filling the cache in ${path}: it holds nothing for these stages, this code and these inputs.`,
  );
  return { folder: found ?? newFolder(path, key), complete: found !== undefined, files };
}

/** The unfinished run's choice, if it stands. It may outlast a change, since the run's finished rows came from it. */
async function goOnWith(
  name: string,
  { path, key, files }: Wanted,
  unfinished: Unfinished,
  log: Logger,
): Promise<CacheChoice | undefined> {
  const earlier = unfinished.choices.get(name);
  if (!earlier || pathOf(earlier.folder) !== folderPrefix(path)) return undefined;
  if (earlier.complete && !(await isComplete(earlier.folder))) return undefined;
  const choice = { files, ...earlier };
  if (hasKey(choice.folder, key) && fileChanges(choice.files, files).length === 0) {
    log.info(`${choice.complete ? "Reading" : "Going on with"} the cache in ${path}.`);
    return choice;
  }
  if (!(await unfinished.hasResults())) return undefined;
  if (!unfinished.willBeRefused) {
    const fate = choice.complete ? "as it is" : "and removes it at the end";
    log.warn(
      `The code or the inputs of the cache in ${path} have changed. This run goes on with it ${fate}.`,
    );
  }
  return choice.complete ? choice : { ...choice, isPrivate: true };
}

/** They are not in the key, since a file that appears later is no change. */
function filesAbove(graph: LogicalGraph, cache: string, { versions }: ChooseOptions): Wanted["files"] {
  return Object.fromEntries(
    upstreamOf(graph, [cache]).flatMap(({ name }) => Object.entries(versions[name]!.files)),
  );
}

/** Changes when a step's code or the files that it reads do. */
async function versionOf(step: Step, { versions, codeDir }: ChooseOptions): Promise<unknown> {
  const hashes = Object.values(versions[step.name]!.code).sort();
  if (step.kind === "read") return [hashes, await inputVersion(step, codeDir)];
  if (!("fn" in step)) return [];
  return "use" in step.fn ? modelVersions(step, codeDir) : hashes;
}

async function inputVersion(step: ReadStep, codeDir: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const version of sourceOf(step.read).versions?.(step, codeDir) ?? []) hash.update(version);
  return hash.digest("hex");
}

function modelVersions({ args }: TransformStep, codeDir: string): Promise<(string | undefined)[]> {
  const urls = FILE_ARGS.flatMap((name) =>
    typeof args[name] === "string" ? resolveUrl(codeDir, args[name]) : [],
  );
  const stored = urls.filter((url) => findStore(url));
  return Promise.all(stored.map(async (url) => (await storageFor(url).stat(url))?.version));
}
