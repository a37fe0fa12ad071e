import { sourceOf } from "../../connectors/read.ts";
import type { ListOptions } from "../../connectors/source.ts";
import {
  type CacheChoice,
  consumerIds,
  type Edge,
  edgesInto,
  type PhysicalStage,
  type Plan,
  type ReadStep,
} from "../../protocol/plan.ts";
import type { Split } from "../../protocol/work.ts";
import { JobError } from "../../support/errors.ts";
import { isComplete } from "./folders.ts";

/** The choice that was made for a step, if it reads a cache. */
export function cacheOf({ caches = {} }: Plan, { name }: ReadStep): CacheChoice | undefined {
  return Object.hasOwn(caches, name) ? caches[name] : undefined;
}

/** The sink that fills the cache of a `cache` edge. The edge starts at that sink's compaction. */
export function fillOf(plan: Plan, { from }: Edge): PhysicalStage {
  return plan.stages[edgesInto(plan, from)[0]!.from]!;
}

/** The sinks of the plan that fill caches. */
export function cacheFills(plan: Plan): PhysicalStage[] {
  return plan.edges.filter(({ kind }) => kind === "cache").map((edge) => fillOf(plan, edge));
}

/** The splits of a committed cache. It fails rather than give a part of one. */
export async function* listCache(
  plan: Plan,
  stage: number,
  { folder }: CacheChoice,
  options: ListOptions,
): AsyncGenerator<Split[]> {
  const { steps } = plan.stages[stage]!;
  const read = steps[0] as ReadStep;
  // Nothing reads it if the rows went on while they were being cached.
  if (steps.length === 1 && consumerIds(plan, stage).length === 0) return;
  yield* sourceOf(read.read).list(read, options);
  if (await isComplete(folder)) return;
  throw new JobError(
    "CacheChanged",
    `Stage "${read.name}": files of the cache in ${folder} were removed or changed while the job ran. ` +
      "Give jobs with different stages or inputs a cache path each, and run this one again with --fresh.",
  );
}
