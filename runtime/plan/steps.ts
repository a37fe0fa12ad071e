import { posix } from "node:path";
import { type Builtin, BUILTINS } from "../spec/builtins/catalog.ts";
import type { StageSpec } from "../spec/job.ts";
import { stageResources } from "../spec/resources.ts";
import { type FunctionSpec, inputsOf, type TransformKind, transformOf } from "../spec/stage.ts";
import { resolveUrl } from "../storage/url.ts";
import type { FunctionRef, Resources, Step, TransformStep } from "./plan.ts";

const DEFAULT_BATCH_ROWS = 1024;

/** A stage of the manifest, with all that fusion needs to know of it. */
export interface LogicalStage {
  step: Step;
  inputs: string[];
  resources: Resources;
  pool?: string;
  language: "js" | "python";
  instances?: { min: number; max?: number };
  /** Set when a short batch wastes something: the manifest gave the size, or a model takes the batch. */
  fullBatchRows?: number;
  deterministic: boolean;
  /** A replay gives the same rows with other bytes. */
  samples: boolean;
  fuse: boolean;
}

type CatalogEntry = Builtin & { concurrency?: number; samples?: boolean };

/** `classes` names the stages whose export is a class. */
export function logicalStages(
  stages: StageSpec[],
  baseDir: string,
  classes: ReadonlySet<string>,
): LogicalStage[] {
  return stages.map((stage, index) => {
    const fn = transformOf(stage)?.fn;
    const builtin = builtinOf(fn);
    const resources = stageResources(stage);
    const language = languageOf(fn?.module);
    const step = stepOf(stage, baseDir);
    const stateful =
      language === "python" || resources.gpu > 0 || classes.has(stage.name) || builtin?.stateful;
    return {
      step,
      inputs: inputsOf(stages, index),
      resources,
      pool: stage.pool,
      language,
      instances: stateful || stage.instances ? instancesOf(stage) : undefined,
      fullBatchRows: fn?.batchSize ?? (builtin?.stateful ? builtin.batchSize : undefined),
      deterministic: stage.deterministic ?? true,
      samples: builtin?.samples ?? false,
      fuse: stage.fuse ?? true,
    };
  });
}

function builtinOf(fn: FunctionSpec | undefined): CatalogEntry | undefined {
  return fn?.use === undefined ? undefined : BUILTINS[fn.use];
}

export function languageOf(module: string | undefined): "js" | "python" {
  return module?.endsWith(".py") ? "python" : "js";
}

/** A rate limit for the whole job can be shared out only among a known number of instances. */
function instancesOf(stage: StageSpec): { min: number; max?: number } {
  const fn = transformOf(stage)?.fn;
  const isRateLimited = fn?.use !== undefined && fn.with?.requestsPerMinute !== undefined;
  const { min = 1, max = isRateLimited ? Math.max(1, min) : undefined } = stage.instances ?? {};
  return max === undefined ? { min } : { min, max };
}

function stepOf(stage: StageSpec, baseDir: string): Step {
  const { name, read, write, limit, onError, timeoutSeconds } = stage;
  const transform = transformOf(stage);
  const absolute = (path: string) => resolveUrl(baseDir, path);
  const deadLetter = onError?.deadLetter && absolute(onError.deadLetter);
  const base = {
    name,
    schema: stage.schema ?? {},
    concurrency: stage.concurrency ?? builtinOf(transform?.fn)?.concurrency ?? 1,
    retries: stage.retries ?? 0,
    ...(timeoutSeconds && { timeoutSeconds }),
    ...(onError?.action === "skip" && {
      skip: { maxRows: onError.maxRows, ...(deadLetter && { deadLetter }) },
    }),
  };
  if (transform) return { ...base, ...callOf(stage, transform.kind, transform.fn) };
  if (read) {
    const path = Array.isArray(read.path) ? read.path.map(absolute) : read.path && absolute(read.path);
    return { ...base, kind: "read", read: { ...read, ...(path && { path }) } };
  }
  if (write)
    return { ...base, kind: "write", write: { ...write, ...(write.path && { path: absolute(write.path) }) } };
  return { ...base, kind: "limit", rows: limit!.rows };
}

type Call = Pick<TransformStep, "kind" | "fn" | "args" | "batchSize" | "batchFormat">;

function callOf(stage: StageSpec, kind: TransformKind, spec: FunctionSpec): Call {
  const builtin = builtinOf(spec);
  const fn: FunctionRef = spec.module
    ? {
        module: posix.normalize(spec.module),
        export: spec.export ?? "default",
        language: languageOf(spec.module),
      }
    : { use: spec.use! };
  const args = builtin ? builtinArgs(builtin, stage, spec) : (spec.with ?? {});
  if (kind !== "mapBatches") return { kind, fn, args };
  return {
    kind,
    fn,
    args,
    batchSize: spec.batchSize ?? builtin?.batchSize ?? DEFAULT_BATCH_ROWS,
    ...(languageOf(spec.module) === "python" && { batchFormat: spec.batchFormat ?? "numpy" }),
  };
}

function builtinArgs(builtin: Builtin, stage: StageSpec, spec: FunctionSpec): Record<string, unknown> {
  const args = builtin.args.parse(spec.with ?? {}) as Record<string, unknown>;
  if (typeof args.requestsPerMinute !== "number") return args;
  return { ...args, requestsPerMinute: args.requestsPerMinute / instancesOf(stage).max! };
}
