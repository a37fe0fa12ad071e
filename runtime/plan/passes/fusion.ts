import { isCpuOnly } from "../../protocol/plan.ts";
import type { LogicalStage } from "../logical/build.ts";

/** Stages that run as one task. */
export interface Chain {
  stages: LogicalStage[];
  /** Why its first stage did not join the chain of its input. */
  cutBecause?: string;
}

/** Joins neighbours wherever that changes nothing but the speed. Chains come in topological order. */
export function fuse(stages: LogicalStage[]): Chain[] {
  const chains: Chain[] = [];
  for (const stage of stages) {
    const [input] = stage.inputs;
    const chain = chains.find((one) => one.stages.at(-1)!.step.name === input);
    const consumers = stages.filter((other) => other.inputs.includes(input ?? "")).length;
    const cutBecause = chain && (shapeObstacle(stage, consumers) ?? obstacle(chain.stages, stage));
    if (chain && !cutBecause) chain.stages.push(stage);
    else chains.push({ stages: [stage], cutBecause });
  }
  return chains;
}

function shapeObstacle(stage: LogicalStage, consumersOfInput: number): string | undefined {
  if (stage.inputs.length > 1) return "it is a union";
  return consumersOfInput > 1 ? "its input branches" : undefined;
}

function obstacle(chain: LogicalStage[], next: LogicalStage): string | undefined {
  const last = chain.at(-1)!;
  const pair = [last, next];
  const kinds = [...chain, next].map(({ step }) => step.kind);
  const obstacles: [applies: boolean, why: string][] = [
    [pair.some((stage) => !stage.fuse), "of fuse: false"],
    [kinds.includes("serve"), "a serve deals out the rows of all tasks"],
    [kinds.includes("limit"), "a limit counts rows across tasks"],
    [
      pair.some(({ resources }) => !isCpuOnly(resources)),
      "a GPU, memory or a custom resource is held by one stage alone",
    ],
    [last.resources.cpu !== next.resources.cpu, "the resources differ"],
    [last.pool !== next.pool, "the pools differ"],
    [last.language !== next.language && !pair.some(isPlainIo), "the language changes"],
    // Fused, a stage with one instance would hold its neighbour to one as well.
    [last.instances?.max !== next.instances?.max, "instances.max differs"],
    [
      next.fullBatchRows !== undefined && kinds.includes("filter"),
      "its batches are filled from many tasks of the filter",
    ],
    [
      next.step.kind === "write" && next.step.write.module !== undefined && !chain.every(isPlainIo),
      "a custom sink must get the same rows under a key in every attempt",
    ],
    // Outputs of a stage that is not deterministic lie outside the cap, and no other stage's should.
    [
      !last.deterministic && next.deterministic && next.step.kind !== "write",
      "its input is not deterministic",
    ],
  ];
  return obstacles.find(([applies]) => applies)?.[1];
}

/** A worker reads and writes files while its Python process computes. */
function isPlainIo({ step }: LogicalStage): boolean {
  return step.kind === "read" ? !step.read.module : step.kind === "write" && !step.write.module;
}
