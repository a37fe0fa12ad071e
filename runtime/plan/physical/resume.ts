// The plan of a resumed run. Its journal names stages by their ids, so the stages and edges must be the journalled
// ones. The settings within them, such as resources, retries and the buffer, follow the manifest as it is at the resume.
import { isDeepStrictEqual } from "node:util";
import { isCompaction, type PhysicalStage, type Plan, producerIds, type Step } from "../../protocol/plan.ts";
import { maxPartitionSize } from "./build.ts";

/**
 * The stages and edges of `journalled`, with the settings of `current`. It is `current` itself if that has the same
 * stages, or if the two cannot be reconciled: the steps are connected differently, or fused steps need different
 * slots. The caller then finds that the plans differ, and refuses to resume.
 */
export function resumedPlan(journalled: Plan, current: Plan): Plan {
  const names = ({ stages }: Plan) => stages.map(({ name }) => name);
  if (isDeepStrictEqual(names(journalled), names(current))) return current;
  if (!isDeepStrictEqual(stepInputs(journalled), stepInputs(current))) return current;
  const stages = journalled.stages.flatMap((stage) => withCurrentSettings(stage, current) ?? []);
  if (stages.length < journalled.stages.length) return current;
  const { edges } = journalled;
  const partitionSize = Math.min(current.partitionSize, maxPartitionSize(journalled, current.bufferLimit));
  return { ...current, stages, edges, partitionSize };
}

/** For each step's name, the names of the steps whose rows it takes. Fusion does not change this. */
function stepInputs(plan: Plan): Map<string, string[]> {
  const inputs = new Map<string, string[]>();
  for (const { id, steps } of plan.stages.filter((stage) => !isCompaction(stage))) {
    const producers = producerIds(plan, id).map((from) => plan.stages[from]!.steps.at(-1)!.name);
    for (const [at, { name }] of steps.entries())
      inputs.set(name, at > 0 ? [steps[at - 1]!.name] : producers);
  }
  return inputs;
}

function withCurrentSettings(stage: PhysicalStage, current: Plan): PhysicalStage | undefined {
  const hosts = stage.steps.flatMap((step) => hostOf(current, step) ?? []);
  const [first] = hosts;
  const hasSameSlots = ({ resources, pool }: PhysicalStage) =>
    isDeepStrictEqual(resources, first!.resources) && pool === first!.pool;
  if (!first || hosts.length < stage.steps.length || !hosts.every(hasSameSlots)) return undefined;
  const { id, name, batchRows } = stage;
  return {
    ...first,
    id,
    name,
    batchRows,
    steps: stage.steps.map((step, at) => hosts[at]!.steps.find((one) => one.name === step.name)!),
    instances: fusedInstances(hosts),
    deterministic: hosts.every(({ deterministic }) => deterministic),
  };
}

/** The bounds of stages that run as one. The lowest `max` holds, since a step's allowance may be divided by it. */
export function fusedInstances(stages: PhysicalStage[]): PhysicalStage["instances"] {
  const bounds = stages.flatMap(({ instances }) => instances ?? []);
  if (bounds.length === 0) return undefined;
  const min = Math.max(...bounds.map((one) => one.min));
  const max = Math.min(...bounds.map((one) => one.max ?? Infinity));
  return max === Infinity ? { min } : { min: Math.min(min, max), max };
}

/** The stage that runs a step. A compaction step has the name of its sink's step. */
export function hostOf({ stages }: Plan, { name, kind }: Step): PhysicalStage | undefined {
  return stages.find(
    (stage) => isCompaction(stage) === (kind === "compact") && stage.steps.some((step) => step.name === name),
  );
}
