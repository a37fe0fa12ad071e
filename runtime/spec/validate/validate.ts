import { type Job, jobSchema } from "../schema/job.ts";
import { under } from "./common.ts";
import { type Draft, removeField, sizeFinding } from "./draft.ts";
import {
  type Finding,
  type Mistake,
  MistakesError,
  type Path,
  startsWith,
  valueAt,
  withFields,
} from "./errors.ts";
import { graphFindings } from "./graph.ts";
import { jobFindings } from "./job.ts";
import { MAX_FINDINGS, meantPaths, shapeFindings } from "./shape.ts";
import { stageFindings } from "./stage.ts";

export interface Validation {
  /** With its defaults filled in. Present only when there are no mistakes. */
  job?: Job;
  mistakes: Mistake[];
  /** The sound parts of the spec, for checks that need its files. */
  draft: Draft;
}

/** Finds every mistake in a manifest that can be found without its files. */
export function validateJob(value: unknown): Validation {
  const oversize = sizeFinding(value);
  if (oversize) return { mistakes: withFields(value, [oversize]), draft: {} };

  // The copy has no aliases, so a field can be taken out of one stage alone.
  const draft: unknown = JSON.parse(JSON.stringify(value ?? null));
  const faults = shapeFaults(draft);
  if (faults.length >= MAX_FINDINGS) return { mistakes: withFields(value, faults), draft: {} };
  for (const { path } of faults) removeField(draft, path);
  const spec = (valueAt(draft, ["spec"]) ?? {}) as Draft;
  const faultPaths = [
    ...faults.map(({ path }) => path),
    ...meantPaths(faults).filter((path) => valueAt(draft, path) === undefined),
  ];
  const findings = [
    ...faults,
    ...ruleFindings(spec, faultPaths).filter((one) => !followsFrom(one, faultPaths)),
  ];
  if (findings.length > 0) return { mistakes: withFields(value, findings), draft: spec };
  return { job: jobSchema.parse(draft), mistakes: [], draft: spec };
}

/** The job, or an `InvalidJobError` that lists its mistakes. */
export function parseJob(value: unknown): Job {
  const { job, mistakes } = validateJob(value);
  if (!job) throw new MistakesError("InvalidSpec", mistakes);
  return job;
}

/** Takes out the fields that are left empty, as the API server does, and reports the other faults. */
function shapeFaults(draft: unknown): Finding[] {
  const faults = shapeFindings(jobSchema, draft);
  const empty = faults.filter(
    ({ path, message }) =>
      typeof path.at(-1) === "string" &&
      valueAt(draft, path) === null &&
      !message.startsWith("is not a known"),
  );
  if (empty.length === 0) return faults;
  for (const { path } of empty) removeField(draft, path);
  return shapeFindings(jobSchema, draft);
}

function ruleFindings(spec: Draft, faults: Path[]): Finding[] {
  const { stages = [] } = spec;
  const whole = !faults.some((path) => path[1] === "stages" && (path.length <= 4 || path[3] === "inputs"));
  const ofStages = stages.flatMap((stage, index) => under([index], stageFindings(stage)));
  return under(
    ["spec"],
    [...under(["stages"], [...ofStages, ...graphFindings(stages, whole)]), ...jobFindings(spec)],
  );
}

/** Whether a finding is only the echo of a field that was taken out. */
function followsFrom({ path, lacks }: Finding, faults: Path[]): boolean {
  return faults.some(
    (fault) =>
      startsWith(path, fault) || (lacks && fault.length <= path.length + 2 && startsWith(fault, path)),
  );
}
