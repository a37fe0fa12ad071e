// Which edits reach a job that has started, and which wait for its next restart. The operator and the driver both go by
// this, so that the pods and the plan agree.
import { isDeepStrictEqual } from "node:util";
import { withLiveSettings } from "../../runtime/spec/live.ts";
import type { JobSpec } from "../../runtime/spec/schema/job.ts";
import type { PoolSpec } from "../../runtime/spec/schema/pods.ts";
import { isMapping } from "../../runtime/spec/validate/errors.ts";
import { containerIn } from "../objects/template.ts";
import { planProblem } from "./admission.ts";

/** Deep enough for `stages[work].map.with` and `code.files[work.ts]`. Values, which may be secret, are never named. */
const MAX_DEPTH = 4;

type PodFields = Pick<PoolSpec, "image" | "template">;

/** The spec that a job started with, and the edits to it that cannot change its rows. */
export function specInForce(started: JobSpec, edited: JobSpec): JobSpec {
  const { suspend, backoffLimit, activeDeadlineSeconds, ttlSecondsAfterFinished, restartNonce, onChange } =
    edited;
  const spec = {
    ...withLiveSettings(started, edited),
    ...{ suspend, backoffLimit, activeDeadlineSeconds, ttlSecondsAfterFinished, restartNonce, onChange },
    driver: withProgramOf(started.driver ?? {}, edited.driver ?? {}, "driver"),
  };
  const startedPools = started.executors ?? [{ name: "" }];
  const pools = edited.executors?.map((pool) => {
    const before = startedPools.find(({ name }) => name === pool.name);
    return before ? withProgramOf(before, pool, "executor") : pool;
  });
  const hasNewProgram = (pools ?? [{}]).some(
    (pool) => !startedPools.some((other) => isSameProgram(other, pool, "executor")),
  );
  const withPools = { ...spec, executors: pools };
  const isForEditedStages = !isDeepStrictEqual(spec.stages, edited.stages) && planProblem(withPools);
  return withoutBlanks(
    hasNewProgram || isForEditedStages ? { ...spec, executors: resized(started, edited) } : withPools,
  );
}

function resized(started: JobSpec, edited: JobSpec): JobSpec["executors"] {
  return started.executors?.map((pool) => ({
    ...pool,
    replicas: (edited.executors?.find(({ name }) => name === pool.name) ?? pool).replicas,
  }));
}

/** What a template says about the code that runs, as opposed to where it runs. */
function programIn(template: PodFields["template"], container: string): unknown[] {
  const { image, env, envFrom } = containerIn(template, container);
  return [image, env, envFrom];
}

function isSameProgram(a: PodFields, b: PodFields, container: string): boolean {
  return (
    a.image === b.image && isDeepStrictEqual(programIn(a.template, container), programIn(b.template, container))
  );
}

function withProgramOf<T extends PodFields>(started: PodFields, edited: T, container: string): T {
  const pod = { ...edited, image: started.image };
  return isSameProgram(started, pod, container) ? pod : { ...pod, template: started.template };
}

/** As the API server would hold it. */
function withoutBlanks(spec: JobSpec): JobSpec {
  return JSON.parse(JSON.stringify(spec)) as JobSpec;
}

/** The paths of the fields in which an edited spec differs from the one in force. */
export function waitingFields(inForce: JobSpec, edited: JobSpec): string[] {
  return differingPaths(inForce, { driver: {}, ...edited }, "", 0);
}

function differingPaths(a: unknown, b: unknown, path: string, depth: number): string[] {
  if (isDeepStrictEqual(a, b)) return [];
  const [before, after] = [childrenOf(a), childrenOf(b)];
  if (!before || !after || depth === MAX_DEPTH) return [path];
  const paths = [...new Set([...before.keys(), ...after.keys()])].flatMap((key) => {
    const child = Array.isArray(a) || !/^\w+$/.test(key) ? `${path}[${key}]` : path ? `${path}.${key}` : key;
    return differingPaths(before.get(key), after.get(key), child, depth + 1);
  });
  // A list may differ in its order alone.
  return paths.length === 0 && Array.isArray(a) ? [path] : paths;
}

/** A mapping's values by key, or a list's entries by name. */
function childrenOf(value: unknown): Map<string, unknown> | undefined {
  if (isMapping(value)) return new Map(Object.entries(value));
  if (!Array.isArray(value) || !value.every((entry) => typeof entry?.name === "string")) return undefined;
  return new Map(value.map((entry: { name: string }) => [entry.name, entry]));
}
