import { isDeepStrictEqual } from "node:util";
import type { PhysicalStage, Plan, Step } from "../../protocol/plan.ts";

/** Each step's name, with those of the steps that it reads. */
function graphOf({ stages }: Plan): Map<string, string[]> {
  const edges = stages.flatMap(({ steps, inputs, rewrites }) =>
    (rewrites === undefined ? steps : []).map(({ name }, at): [string, string[]] => [
      name,
      at > 0 ? [steps[at - 1]!.name] : inputs.map((id) => stages[id]!.steps.at(-1)!.name),
    ]),
  );
  return new Map(edges);
}

function homeOf({ stages }: Plan, { name, kind }: Step): PhysicalStage | undefined {
  const isRewrite = kind === "rewrite";
  return stages.find(({ steps }) =>
    steps.some((step) => step.name === name && (step.kind === "rewrite") === isRewrite),
  );
}

function refit(stage: PhysicalStage, now: Plan): PhysicalStage | undefined {
  const homes = stage.steps.flatMap((step) => homeOf(now, step) ?? []);
  const [first] = homes;
  const isAlike = ({ resources, pool }: PhysicalStage) =>
    isDeepStrictEqual(resources, first!.resources) && pool === first!.pool;
  if (!first || homes.length < stage.steps.length || !homes.every(isAlike)) return undefined;
  const { id, name, inputs, consumers, rewrites, batchRows } = stage;
  return {
    ...first,
    id,
    name,
    inputs,
    consumers,
    rewrites,
    batchRows,
    steps: stage.steps.map((step, at) => homes[at]!.steps.find((one) => one.name === step.name)!),
    instances: homes.find(({ instances }) => instances)?.instances,
    deterministic: homes.every(({ deterministic }) => deterministic),
  };
}

/**
 * The plan `now`, with its steps fused as they were `before`, since a run's journal speaks of those physical stages.
 * It is `now` itself if they are the same, if the graph has changed, or if steps that were fused need different slots.
 */
export function keepFusion(before: Plan, now: Plan): Plan {
  const names = ({ stages }: Plan) => stages.map(({ name }) => name);
  if (isDeepStrictEqual(names(before), names(now)) || !isDeepStrictEqual(graphOf(before), graphOf(now)))
    return now;
  const stages = before.stages.flatMap((stage) => refit(stage, now) ?? []);
  if (stages.length < before.stages.length) return now;
  const edges = stages.reduce((sum, { inputs }) => sum + inputs.length, 0);
  return {
    ...now,
    stages,
    partitionSize: Math.min(now.partitionSize, partitionRoom(now.bufferLimit, edges)),
  };
}

/** Two for each edge: one partition that is being read, and the next. */
export function partitionRoom(bufferLimit: number, edges: number): number {
  return Math.max(1, Math.floor(bufferLimit / (2 * Math.max(1, edges))));
}
