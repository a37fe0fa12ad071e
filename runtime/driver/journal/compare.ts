// Compares the job with what an unfinished run began with.
import { isDeepStrictEqual } from "node:util";
import type { LogicalStep } from "../../plan/logical/graph.ts";
import {
  type Change,
  changesBetween,
  type StageVersion,
  type StageVersions,
} from "../../plan/versions/changes.ts";
import { fieldsOf } from "../../plan/versions/stage-versions.ts";
import type { Ledger } from "../../scheduler/index.ts";
import type { RunEntry } from "./entries.ts";

export interface Comparison {
  /** The versions that the run had last. */
  versions: StageVersions;
  changes: Change[];
  /** The stages that have changed now, or since the run began. `redo` starts them again. */
  outdated: Set<string>;
}

export function compareWithRun(head: RunEntry, now: StageVersions, steps: LogicalStep[]): Comparison {
  const versions = head.versions ?? versionsFromPlan(head, now, steps);
  const changes = changesBetween(versions, now);
  const earlier = (head.earlierVersions ?? []).flatMap((one) => changesBetween(one, now));
  return { versions, changes, outdated: new Set([...changes, ...earlier].map(({ stage }) => stage)) };
}

/** A journal before version 4 has only its plan and the hashes of its code. What those do not tell is taken to be as now. */
function versionsFromPlan({ plan, code }: RunEntry, now: StageVersions, steps: LogicalStep[]): StageVersions {
  const journalled = plan.stages.flatMap((stage) => stage.steps);
  const versionOf = (name: string, current: StageVersion): StageVersion => {
    const [old, step] = [journalled, steps].map((some) => some.find((one) => one.name === name));
    const hashes = Object.keys(current.code).flatMap((path) =>
      Object.hasOwn(code, path) ? [[path, code[path]]] : [],
    );
    const version = { ...current, code: Object.fromEntries(hashes) as StageVersion["code"] };
    if (!old || Object.hasOwn(plan.caches ?? {}, name)) return version;
    if (!("args" in old)) return { ...version, fields: fieldsOf(old, {}) };
    // The plan has a built-in's arguments with their defaults filled in, and has been through JSON.
    const isSame =
      step && "args" in step && isDeepStrictEqual(old.args, JSON.parse(JSON.stringify(step.args)));
    return {
      ...version,
      fields: { ...fieldsOf(old, old.args), ...(isSame && { with: current.fields.with! }) },
    };
  };
  return Object.fromEntries(Object.entries(now).map(([name, current]) => [name, versionOf(name, current)]));
}

export function hasResults({ stages, tasks }: Ledger): boolean {
  return (
    stages.some(({ endedTasks }) => endedTasks > 0) ||
    [...tasks.values()].some(({ outputs }) => outputs.length > 0)
  );
}
