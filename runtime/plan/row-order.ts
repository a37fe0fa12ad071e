import type { PhysicalStage } from "./plan.ts";

/**
 * Whether the engine knows which input row each of the stage's outputs is, whatever its values. It does unless a
 * user's function gives several rows at a time, in an order of its own.
 */
export function tracksRows({ steps }: PhysicalStage): boolean {
  return steps.every((step) => (step.kind !== "flatMap" && step.kind !== "mapBatches") || "use" in step.fn);
}
