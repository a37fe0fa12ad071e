import { fairRoom } from "./buffer.ts";
import { isWanted, type Partition, partitionOf, type Task } from "./ledger.ts";
import { fail, type Stage, type State } from "./state.ts";

/** Works out, from the pending tasks up, which outputs must be made again and which inputs that needs. */
export function planRebuilds(state: State): void {
  const { rebuilds, stages } = state;
  rebuilds.stale = false;
  rebuilds.pinned.clear();
  for (const replays of rebuilds.replays) replays.clear();
  for (const stage of stages) for (const task of stage.pending.keys()) demandInputs(state, task, false);
}

function demandInputs(state: State, task: Task, pin: boolean): void {
  const { ledger, rebuilds } = state;
  for (const slice of task.inputs) {
    const partition = partitionOf(ledger, slice);
    if (pin) rebuilds.pinned.add(partition);
    if (state.copies.has(partition) || rebuilds.underway.has(partition)) continue;
    const { spec } = state.stages[partition.stage]!;
    if (!spec.deterministic) {
      return fail(
        state,
        "PartitionLost",
        `${partition.ref.location} is missing or damaged, and stage "${spec.name}" is not deterministic, so it ` +
          "cannot be made again. Run the job again with --fresh, and keep others from deleting under storage.url.",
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
 * The outputs that one replay should store: as many as there is room for, of those needed now and then of those
 * that will be, since each replay computes all that came before them. `first` is included whatever the room.
 */
export function outputsToRebuild(state: State, stage: Stage, task: Task, first: Partition): Partition[] {
  const { copies, ledger, rebuilds } = state;
  const isLost = (output: Partition) =>
    !copies.has(output) &&
    !rebuilds.underway.has(output) &&
    isWanted(ledger, output, state.absorbed.get(output));
  const needed = rebuilds.replays[stage.id]!.get(task) ?? [];
  const chosen = [first];
  let room = fairRoom(state, stage) - first.ref.bytes;
  for (const output of new Set([...needed, ...task.outputs.filter(isLost)])) {
    if (output === first) continue;
    room -= output.ref.bytes;
    if (room < 0) break;
    chosen.push(output);
  }
  return chosen;
}
