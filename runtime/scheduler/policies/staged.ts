import type { Policy } from "../state.ts";

/** A batch engine's way, kept for comparison: a barrier after each stage, and no cap. */
export const staged: Policy = {
  capped: false,
  holdBack: (_state, { producers }) => (producers.every(({ done }) => done) ? undefined : "StageBarrier"),
};
