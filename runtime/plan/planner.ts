import type { Edge, PhysicalStage, Plan, Pool } from "../protocol/plan.ts";
import type { JobSpec } from "../spec/schema/job.ts";
import { parseBytes } from "../spec/schema/quantity.ts";
import { MiB } from "../support/units.ts";
import { type LogicalStage, logicalStages } from "./logical/build.ts";
import { type CacheChoices, expandCaches, fillName } from "./passes/caches.ts";
import { planEpochs } from "./passes/epochs.ts";
import { type Chain, fuse } from "./passes/fusion.ts";
import { checkFit } from "./physical/fit.ts";
import { partitionRoom } from "./physical/keep-fusion.ts";

const DEFAULT_PARTITION_SIZE = 128 * MiB;

export interface PlanOptions {
  /** The folder that relative paths start from. */
  baseDir: string;
  /** For a spec that sets none. */
  bufferLimit: number;
  /** When given, a plan that cannot fit them is refused. */
  pools?: Pool[];
  /** The stages whose export is a class. */
  classes?: ReadonlySet<string>;
  /** Without them, every cache is planned as empty. */
  caches?: CacheChoices;
}

/** The physical plan of a valid spec. The same spec and options always give the same plan. */
export function planJob(spec: JobSpec, options: PlanOptions): Plan {
  const chains = chainsOf(spec, options);
  const stages = chains.map((chain, id) => physicalStage(chain, id, chains));
  for (const sink of stages.slice()) stages.push(...rewriteOf(sink, stages.length));
  planEpochs(stages);

  const { policy = "optimistic", ...sizes } = spec.scheduling ?? {};
  const bufferLimit = parseBytes(sizes.bufferLimit ?? options.bufferLimit);
  const edges = stages.reduce((sum, stage) => sum + stage.inputs.length, 0);
  const room = partitionRoom(bufferLimit, edges);
  const partitionSize = Math.min(parseBytes(sizes.partitionSize ?? DEFAULT_PARTITION_SIZE), room);
  const { transport = "s3", memoryLimit } = spec.storage ?? {};
  const plan: Plan = { stages, edges: edgesOf(stages), policy, bufferLimit, partitionSize, transport };
  if (memoryLimit !== undefined) plan.memoryLimit = parseBytes(memoryLimit);
  if (options.caches) plan.caches = options.caches;
  if (options.pools) checkFit(plan, options.pools);
  return plan;
}

/** For each physical stage that has an input, by id, why it is not fused with it. */
export function reasonsForCuts(spec: JobSpec, classes: ReadonlySet<string>): (string | undefined)[] {
  return chainsOf(spec, { baseDir: "/", classes }).map(({ cutBecause }) => cutBecause);
}

function chainsOf(
  spec: JobSpec,
  { baseDir, classes = new Set(), caches }: Pick<PlanOptions, "baseDir" | "classes" | "caches">,
): Chain[] {
  return fuse(logicalStages(expandCaches(spec.stages, caches), baseDir, classes));
}

function physicalStage({ stages }: Chain, id: number, chains: Chain[]): PhysicalStage {
  const { inputs, resources, pool } = stages[0]!;
  const output = stages.at(-1)!.step.name;
  const bounds = stages.flatMap((stage) => stage.instances ?? []);
  return {
    id,
    name: stages.map(({ step }) => step.name).join("+"),
    steps: stages.map(({ step }) => step),
    inputs: inputs.map((name) => chains.findIndex((chain) => chain.stages.at(-1)!.step.name === name)),
    consumers: chains.flatMap((chain, other) => (chain.stages[0]!.inputs.includes(output) ? [other] : [])),
    resources,
    ...(pool && { pool }),
    ...(bounds[0] && { instances: { ...bounds[0], min: Math.max(...bounds.map(({ min }) => min)) } }),
    batchRows: batchRowsOf(stages),
    deterministic: stages.every((stage) => stage.deterministic),
  };
}

/** Behind a `flatMap`, a count of input rows says nothing about a batch: 32 frames are not 32 videos. */
function batchRowsOf(stages: LogicalStage[]): number {
  const first = stages.find(
    ({ step, fullBatchRows }) => fullBatchRows !== undefined || step.kind === "flatMap",
  );
  return first?.fullBatchRows ?? 1;
}

function rewriteOf(sink: PhysicalStage, id: number): PhysicalStage[] {
  const step = sink.steps.at(-1)!;
  if (step.kind !== "write" || !step.write.format) return [];
  const { name, schema, write } = step;
  return [
    {
      id,
      name: `${name}:rewrite`,
      steps: [{ kind: "rewrite", name, schema, write, concurrency: 1, retries: 0 }],
      inputs: [],
      consumers: [],
      resources: { cpu: Math.min(1, sink.resources.cpu || 1), gpu: 0, memory: 0, custom: {} },
      // The sink's pool may be the only one that has its volume.
      ...(sink.pool && { pool: sink.pool }),
      batchRows: 1,
      deterministic: true,
      rewrites: sink.id,
    },
  ];
}

function edgesOf(stages: PhysicalStage[]): Edge[] {
  return stages.flatMap(({ id: to, inputs, rewrites, steps: [first] }): Edge[] => {
    if (rewrites !== undefined) return [{ from: rewrites, to, kind: "compact", storage: "durable" }];
    const fill = stages.findLast(({ steps }) => steps.at(-1)!.name === fillName(first!.name));
    if (fill) return [{ from: fill.id, to, kind: "cache", storage: "durable" }];
    const kind = first!.kind === "serve" ? "serve" : "forward";
    return inputs.map((from) => ({ from, to, kind, storage: "buffer" }));
  });
}
