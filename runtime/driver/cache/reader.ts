import { sourceOf } from "../../connectors/read.ts";
import type { ListOptions } from "../../connectors/source.ts";
import { fillName } from "../../plan/passes/caches.ts";
import type { CacheChoice, PhysicalStage, Plan, ReadStep } from "../../protocol/plan.ts";
import type { Split } from "../../protocol/work.ts";
import { JobError } from "../../support/errors.ts";
import { isComplete } from "./folders.ts";

/** The choice that was made for a step, if it reads a cache. */
export function cacheOf({ caches = {} }: Plan, { name }: ReadStep): CacheChoice | undefined {
  return Object.hasOwn(caches, name) ? caches[name] : undefined;
}

/** The stage that reads what `sink` writes, if that is a cache. */
export function readerOf({ stages }: Plan, sink: PhysicalStage): PhysicalStage | undefined {
  return stages.find(({ steps }) => fillName(steps[0]!.name) === sink.steps.at(-1)!.name);
}

/** The splits of a committed cache. It fails rather than give a part of one. */
export async function* listCache(
  stage: PhysicalStage,
  read: ReadStep,
  { folder }: CacheChoice,
  options: ListOptions,
): AsyncGenerator<Split[]> {
  if (stage.steps.length === 1 && stage.consumers.length === 0) return;
  yield* sourceOf(read.read).list(read, options);
  if (await isComplete(folder)) return;
  throw new JobError(
    "CacheChanged",
    `Stage "${read.name}": files of the cache in ${folder} were removed or changed while the job ran. ` +
      "Give jobs with different stages or inputs a cache path each, and run this one again with --fresh.",
  );
}
