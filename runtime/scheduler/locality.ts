import { firstOf } from "./collections.ts";
import { type Partition, partitionOf, type Task } from "./ledger.ts";
import { crowdsOut, isFreeInstance } from "./placement.ts";
import { lack } from "./slots.ts";
import type { Place } from "./start-work.ts";
import type { Executor, Stage, State } from "./state.ts";

// Locality only ever chooses among free slots and queued partitions. No slot waits for it.

/** A free place at an executor that holds input of the task, or of the stage's next one. */
export function placeNearInput(state: State, stage: Stage, task: Task | "new"): Place | undefined {
  if (state.plan.transport !== "direct") return undefined;
  const inputs =
    task === "new" ? stage.queue.upcoming() : task.inputs.map((slice) => partitionOf(state.ledger, slice));
  for (const executor of new Set(inputs.map((partition) => state.copies.get(partition)?.owner))) {
    const place = executor?.hosts.has(stage) && placeAt(state, stage, executor);
    if (place) return place;
  }
  return undefined;
}

function placeAt(state: State, stage: Stage, executor: Executor): Place | undefined {
  if (!stage.spec.instances)
    return lack(executor, stage) || crowdsOut(state, stage, executor) ? undefined : { executor };
  const runner = firstOf(executor.runners, (one) => one.stage === stage && isFreeInstance(one));
  return runner && { runner };
}

/** Has the stage's next task take what is at its place, and last what another executor could read at home. */
export function bringNearInputForward(state: State, stage: Stage, place: Place): void {
  if (state.plan.transport !== "direct" || stage.serving) return;
  const { executor } = "runner" in place ? place.runner : place;
  stage.queue.reorder((partition: Partition) => {
    const owner = state.copies.get(partition)?.owner;
    if (owner === executor) return 0;
    return owner?.hosts.has(stage) && !owner.leaving ? 2 : 1;
  });
}
