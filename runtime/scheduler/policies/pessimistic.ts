import { claimShare, hasRoom, usesBuffer } from "../buffer.ts";
import type { WaitReason } from "../events.ts";
import type { Policy, Stage, State } from "../state.ts";

/** Holds a stage back while it has no room for the first partition that a task would publish. */
export function backpressure(state: State, stage: Stage): WaitReason | undefined {
  if (!usesBuffer(stage)) {
    // Spilled output lies outside the cap, but there is no use in running far ahead of its consumers.
    return stage.consumers.some(({ queue }) => queue.bytes > state.buffer.limit) ? "BufferFull" : undefined;
  }
  const { tasks, bytesOut } = stage.profile;
  const expected = tasks > 0 ? Math.min(state.plan.partitionSize, bytesOut / tasks) : 1;
  if (!stage.refused && hasRoom(state, stage, expected)) return undefined;
  claimShare(state, stage);
  return "BufferFull";
}

/** Plain backpressure: no task starts while its stage has no room. */
export const pessimistic: Policy = { capped: true, holdBack: backpressure };
