// The parts of a plan that may change while it runs: these fields of each step, and each stage's `instances`.
import { isDeepStrictEqual } from "node:util";
import type { PhysicalStage, StepBase } from "./plan.ts";

export type StepSettings = Pick<StepBase, "concurrency" | "retries" | "timeoutSeconds" | "skip">;

/** Those that are unset are present as `undefined`, so that assigning the result also removes a setting. */
export function settingsOf({ concurrency, retries, timeoutSeconds, skip }: StepBase): StepSettings {
  return { concurrency, retries, timeoutSeconds, skip };
}

/**
 * Whether an instance that was set up for one version of a stage may serve the other. Its arguments change with
 * `instances.max` where they hold its part of an allowance, such as a rate limit.
 */
export function hasSameArgs(before: PhysicalStage, now: PhysicalStage): boolean {
  const argsOf = ({ steps }: PhysicalStage) => steps.map((step) => "args" in step && step.args);
  return isDeepStrictEqual(argsOf(before), argsOf(now));
}
