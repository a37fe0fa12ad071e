import { isDeepStrictEqual } from "node:util";
import { isCompaction, type Plan, producerIds, type Step } from "../../protocol/plan.ts";
import type { RunEntry } from "../journal/entries.ts";

/** These change how a step is run, but not the rows that it gives. */
const OPERATIONAL = new Set(["concurrency", "retries", "timeoutSeconds", "skip"]);
const FIELD_NAMES: Record<string, string> = { args: "with", fn: "its function", kind: "its kind" };

type Version = Pick<RunEntry, "plan" | "code">;

/** Why a run cannot go on under this plan and code. Values are left out, as they may be secret. */
export function differences(before: Version, now: Version): string[] {
  // The journal's copy has been through JSON, which drops what is undefined.
  const plan = JSON.parse(JSON.stringify(now.plan)) as Plan;
  const caches = cacheDifferences(before.plan, plan);
  // A cache's folder decides which stages run, so with another one the rest of the plan differs too.
  const stages = caches.length > 0 ? caches : planDifferences(before.plan, plan);
  return [...stages, ...codeDifferences(before.code, now.code)];
}

function cacheDifferences({ caches: before = {} }: Plan, { caches: now = {} }: Plan): string[] {
  return changedKeys(before, now).map(
    (name) => `the cache "${name}", or the stages, code or input files that fill it, have changed`,
  );
}

function planDifferences(before: Plan, now: Plan): string[] {
  const names = ({ stages }: Plan) => stages.flatMap((stage) => (isCompaction(stage) ? [] : stage.name));
  if (!isDeepStrictEqual(names(before), names(now)) || before.stages.length !== now.stages.length) {
    return [`the stages were ${names(before).join(", ")} and are now ${names(now).join(", ")}`];
  }
  return now.stages.flatMap((stage) => {
    const old = before.stages[stage.id]!;
    if (isCompaction(stage)) return [];
    const hasSameInputs = isDeepStrictEqual(producerIds(before, stage.id), producerIds(now, stage.id));
    return [
      ...(hasSameInputs ? [] : [`stage "${stage.name}" differs in inputs`]),
      ...stage.steps.flatMap((step, at) => stepDifferences(old.steps[at]!, step)),
    ];
  });
}

function stepDifferences(before: Step, now: Step): string[] {
  return changedKeys(before, now)
    .filter((key) => !OPERATIONAL.has(key))
    .flatMap((key) => {
      const [old, current] = [Reflect.get(before, key) as object, Reflect.get(now, key) as object];
      const isOptions = (key === "read" || key === "write") && old && current;
      return isOptions
        ? changedKeys(old, current).map((inner) => `${key}.${inner}`)
        : (FIELD_NAMES[key] ?? key);
    })
    .map((field) => `stage "${now.name}" differs in ${field}`);
}

function changedKeys(before: object, now: object): string[] {
  const keys = new Set([...Object.keys(before), ...Object.keys(now)]);
  return [...keys].filter((key) => !isDeepStrictEqual(Reflect.get(before, key), Reflect.get(now, key)));
}

function codeDifferences(before: Version["code"], now: Version["code"]): string[] {
  return changedKeys(before, now).map(
    (file) =>
      `${file} ${!Object.hasOwn(now, file) ? "is gone" : Object.hasOwn(before, file) ? "has changed" : "is new"}`,
  );
}
