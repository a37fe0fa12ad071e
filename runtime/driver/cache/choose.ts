import { createHash } from "node:crypto";
import { sourceOf } from "../../connectors/read.ts";
import { logicalGraph } from "../../plan/logical/build.ts";
import { cacheKey } from "../../plan/logical/cache-key.ts";
import { stepOfKind } from "../../plan/logical/graph.ts";
import { neededNodes } from "../../plan/passes/caches.ts";
import type { CacheChoice, CacheChoices, ReadStep, Step, TransformStep } from "../../protocol/plan.ts";
import type { JobSpec } from "../../spec/schema/job.ts";
import { findStore, storageFor } from "../../storage/registry.ts";
import { folderPrefix, resolveUrl } from "../../storage/url.ts";
import type { DriverOptions } from "../api.ts";
import { hasSucceeded, peekJournal, runOf } from "../journal/entries.ts";
import { NO_HISTORY } from "../journal/read.ts";
import { findComplete, hasKey, isComplete, newFolder, pathOf } from "./folders.ts";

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
  const journalled = runOf(entries)?.plan.caches ?? {};
  if (hasSucceeded(entries) && options.whenFinished === "report") return journalled;
  const earlier = new Map(hasSucceeded(entries) ? [] : Object.entries(journalled));

  const versions = new Map<string, Promise<unknown>>();
  const versionOnce = (step: Step) =>
    versions.get(step.name) ?? versions.set(step.name, versionOf(step, options)).get(step.name)!;
  const graph = logicalGraph(stages, { baseDir });
  const choices: CacheChoices = {};
  for (const { name, path } of graph.flatMap((node) => stepOfKind(node, "cache") ?? []).toReversed()) {
    if (!neededNodes(graph, choices).some((node) => node.name === name)) continue;
    const choice = await choose(path, await cacheKey(graph, name, versionOnce), earlier.get(name));
    log.info(
      choice.complete
        ? `Reading the cache in ${path}.`
        : `Filling the cache in ${path}: it holds nothing for these stages, this code and these inputs.`,
      { stage: name },
    );
    choices[name] = choice;
  }
  return choices;
}

async function choose(path: string, key: string, earlier: CacheChoice | undefined): Promise<CacheChoice> {
  const holds = earlier && pathOf(earlier.folder) === folderPrefix(path) && hasKey(earlier.folder, key);
  if (holds && (!earlier.complete || (await isComplete(earlier.folder)))) return earlier;
  const found = await findComplete(path, key);
  return { folder: found ?? newFolder(path, key), complete: found !== undefined };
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
