import { fairRoom } from "./buffer.ts";
import { isWanted, type Partition, partitionOf, type Task } from "./ledger.ts";
import { groupOf, remainingInputs } from "./recovery/positions.ts";
import { fail, type Stage, type State } from "./state.ts";

/** Works out, from the pending tasks up, which outputs must be made again and which inputs that needs. */
export function planRebuilds(state: State): void {
  const { rebuilds, stages } = state;
  rebuilds.stale = false;
  rebuilds.pinned.clear();
  for (const replays of rebuilds.replays) replays.clear();
  for (const stage of stages) for (const task of stage.pending.keys()) demandInputs(state, task, false);
}

function demandInputs(state: State, task: Task, isReplay: boolean): void {
  const { ledger, rebuilds } = state;
  for (const slice of isReplay ? task.inputs : remainingInputs(task)) {
    const partition = partitionOf(ledger, slice);
    if (isReplay) rebuilds.pinned.add(partition);
    if (state.copies.has(partition) || rebuilds.underway.has(partition)) continue;
    const { spec } = state.stages[partition.stage]!;
    if (!spec.deterministic) {
      return fail(
        state,
        "PartitionLost",
        `${partition.ref.location} is missing or damaged, and stage "${spec.name}" is not deterministic, so it ` +
          "cannot be made again. Run the job again to redo what depends on it, and keep others from deleting under " +
          "storage.url.",
      );
    }
    const producer = ledger.tasks.get(partition.task)!;
    const replays = rebuilds.replays[partition.stage]!;
    const isNew = !replays.has(producer);
    replays.set(producer, (replays.get(producer) ?? new Set<Partition>()).add(partition));
    if (isNew) demandInputs(state, producer, true);
  }
}

/**
 * The outputs that one replay should store: `first`, and as many lost ones around it as there is room for, those needed
 * now before those that will be. It stops at a checkpoint before outputs that are all there, so as not to compute them.
 */
export function outputsToRebuild(state: State, stage: Stage, task: Task, first: Partition): Partition[] {
  const { copies, ledger, rebuilds } = state;
  const isLost = (output: Partition) =>
    !copies.has(output) &&
    !rebuilds.underway.has(output) &&
    isWanted(ledger, output, state.absorbed.get(output));
  const needed = rebuilds.replays[stage.id]!.get(task);
  const span = groupOf(task, first.index);
  while (span.at(-1)!.index + 1 < task.outputs.length) {
    const next = groupOf(task, span.at(-1)!.index + 1);
    if (!next.some((output) => isLost(output) || needed?.has(output))) break;
    span.push(...next);
  }
  const chosen = [first];
  let room = fairRoom(state, stage) - first.ref.bytes;
  for (const output of new Set([...span.filter((one) => needed?.has(one)), ...span.filter(isLost)])) {
    if (output === first) continue;
    room -= output.ref.bytes;
    if (room < 0) break;
    chosen.push(output);
  }
  return chosen;
}
