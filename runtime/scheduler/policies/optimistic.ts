import { fairRoom, usesBuffer } from "../buffer.ts";
import { isSource, type Policy, type Stage, type State } from "../state.ts";
import { backpressure } from "./pessimistic.ts";

/**
 * The bytes that a source could still promise: the room that there is, plus what the pipeline will drain while
 * a new task runs, less what the running tasks will publish. Unknown until there is a profile.
 */
export function admissionBudget(state: State, source: Stage): number | undefined {
  const { profile, forecast, runs } = source;
  if (!isSource(source) || !usesBuffer(source) || forecast.drainSeconds === undefined) return undefined;
  const output = Math.min(profile.bytesOut / profile.tasks, state.buffer.limit);
  const drained = (output * (profile.seconds / profile.tasks)) / forecast.drainSeconds;
  return fairRoom(state, source) + source.deleting + drained - runs.size * output;
}

/** Starts a source task when there will be room for its output by the time that it has any. */
export const optimistic: Policy = {
  capped: true,
  holdBack(state, stage) {
    const budget = admissionBudget(state, stage);
    if (budget === undefined) return backpressure(state, stage);
    if (budget > 0) return undefined;
    // The profile may be wrong, so a source whose consumers are about to starve does not wait on it.
    const isStarving = stage.buffered - stage.deleting < state.plan.partitionSize && stage.paused.size === 0;
    return isStarving ? undefined : "AdmissionBudget";
  },
};
