import { sumOf } from "../../support/iterables.ts";
import { unitsOf } from "../autoscale/forecast.ts";
import type { Stage } from "../model/stage.ts";
import type { State } from "../state.ts";

/** The share of the job's work that is done, from 0 to 1. Stages weigh by their time, once that is known. */
export function progressOf({ job, forecasts }: State): number {
  const shares = new Map<Stage, number>();
  let [done, total] = [0, 0];
  for (const stage of job.stages) {
    const { progress, input, isSource } = stage;
    if (input.isInternal) continue;
    const finished = isSource ? progress.endedTasks : progress.steps[0]!.rowsIn;
    const left =
      forecasts.of(stage).remainingUnits ?? (isSource ? input.untaken() + progress.openTasks + 1 : Infinity);
    const { taken, computed } = rowsUnderway(stage);
    const share =
      stage.state === "done" ? 1 : (finished + computed) / Math.max(1, finished + Math.max(left, taken));
    shares.set(stage, share);
    const weight = share > 0 ? ((forecasts.secondsPerUnit(stage) ?? 0) * (finished + computed)) / share : 0;
    done += weight * share;
    total += weight;
  }
  const mean = sumOf(shares.values(), (share) => share) / shares.size;
  const allMeasured = [...shares].every(
    ([stage, share]) => !stage.isOpen || (share > 0 && forecasts.of(stage).tasks > 0),
  );
  // The time of readers outside the job is not measured, and the job is no further than they are.
  const delivered = [...shares].find(([{ input }]) => input.isPacedOutside)?.[1] ?? 1;
  return Math.min(delivered, allMeasured && total > 0 ? done / total : mean);
}

/** The rows that a stage's running tasks have taken, and those that they are known to have computed. */
function rowsUnderway(stage: Stage): { taken: number; computed: number } {
  const attempts = stage.isSource ? [] : stage.openAttempts();
  return {
    taken: sumOf(attempts, ({ task }) => unitsOf(task)),
    // A step counts a whole partition as in when it begins it.
    computed: sumOf(attempts, ({ usage }) =>
      Math.min(usage?.steps[0]?.rowsIn ?? 0, usage?.steps[0]?.rowsOut ?? 0),
    ),
  };
}
