import { type PhysicalStage, serveStep, servingStage } from "../../protocol/plan.ts";

/** Tells the stages above `serve` how often they run, and its sources how to order their splits. */
export function planEpochs(stages: PhysicalStage[]): void {
  const sink = servingStage({ stages });
  if (!sink) return;
  const { epochs, shuffle } = serveStep(sink)!.serve;
  const above = new Set(sink.inputs.map((id) => stages[id]!));
  for (const stage of above) for (const id of stage.inputs) above.add(stages[id]!);
  // A limit should let the first rows through, and not wait for the whole listing.
  const hasLimit = stages.some(({ steps }) => steps[0]!.kind === "limit");
  for (const stage of above) {
    if (epochs > 1) stage.epochs = epochs;
    if (shuffle && !hasLimit && stage.inputs.length === 0) stage.splitSeed = shuffle.seed;
  }
}
