import { isPlain } from "../sizing.ts";
import type { Policy, Stage, State } from "../state.ts";
import { backpressure } from "./pessimistic.ts";

/** `instances.max` if set; otherwise an equal part of the CPUs or GPUs. A plain write or limit gets one slot. */
function fixedSlots(state: State, stage: Stage): number {
  if (stage.spec.instances?.max !== undefined) return stage.spec.instances.max;
  if (stage.spec.rewrites !== undefined) return Math.max(1, stage.capacity);
  if (isPlain(stage)) return 1;
  const rivals = state.stages.filter(
    (other) =>
      other.needs.gpu > 0 === stage.needs.gpu > 0 && !isPlain(other) && other.spec.rewrites === undefined,
  );
  const extra = rivals.indexOf(stage) < stage.capacity % rivals.length ? 1 : 0;
  return Math.max(1, Math.floor(stage.capacity / rivals.length) + extra);
}

/** A stream engine's way, kept for comparison: fixed slots for each stage, which get its tasks in turn. */
export const fixed: Policy = { capped: true, holdBack: backpressure, lanes: fixedSlots };
