import type { PartitionRef } from "../protocol/work.ts";
import { formatBytes } from "../support/units.ts";
import type { Garbage } from "./events.ts";
import { isWanted, type Partition } from "./ledger.ts";
import type { Executor, Stage, State } from "./state.ts";

/** Whether the stage's outputs count against the cap. */
export function usesBuffer({ consumers, spec }: Stage): boolean {
  return consumers.length > 0 && spec.deterministic;
}

/** What the stage could still store while leaving `floor` free for each of the others. */
function roomAbove(state: State, stage: Stage, floor: (other: Stage) => number): number {
  let room = state.buffer.limit - stage.buffered;
  for (const other of state.stages) {
    if (other !== stage && usesBuffer(other)) room -= Math.max(other.buffered, floor(other));
  }
  return room;
}

/** The room that keeps the cap: every other edge can still take one partition. */
export function hardRoom(state: State, stage: Stage): number {
  const { partitionSize } = state.plan;
  return Math.max(
    partitionSize - stage.buffered,
    roomAbove(state, stage, () => partitionSize),
  );
}

/** The room that the stage may use: beyond its own reserve, it leaves the others theirs. */
export function fairRoom(state: State, stage: Stage): number {
  const shared = roomAbove(state, stage, (other) => other.reserve);
  return Math.min(hardRoom(state, stage), Math.max(stage.reserve - stage.buffered, shared));
}

export function hasRoom(state: State, stage: Stage, bytes: number): boolean {
  // An empty edge admits anything, or a row larger than the cap could never pass.
  if (stage.buffered === 0) return true;
  return bytes <= fairRoom(state, stage);
}

/** A stage that runs short is owed an equal share from then on, so that no stage above it hoards the buffer. */
export function claimShare(state: State, stage: Stage): void {
  stage.reserve = Math.max(stage.reserve, state.buffer.share);
}

export function takeRoom(state: State, stage: Stage, bytes: number): void {
  const { buffer } = state;
  stage.buffered += bytes;
  buffer.bytes += bytes;
  buffer.peak = Math.max(buffer.peak, buffer.bytes);
  if (bytes <= state.plan.partitionSize || buffer.bytes <= buffer.limit || stage.warnedOfSize) return;
  stage.warnedOfSize = true;
  state.commands.push({
    kind: "warn",
    stage: stage.id,
    message:
      `A row of ${formatBytes(bytes)} is larger than the room left by the bufferLimit of ` +
      `${formatBytes(buffer.limit)}. Such rows pass one at a time; raise scheduling.bufferLimit to overlap them.`,
  });
}

/** The room comes back only when the object is gone. */
export function deleteObject(
  state: State,
  stage: Stage,
  location: string,
  bytes: number,
  at?: Executor,
): void {
  const owner = state.plan.transport === "direct" && at?.leaving !== "gone" ? at?.name : undefined;
  const counted = usesBuffer(stage) ? bytes : 0;
  state.buffer.spilled -= bytes - counted;
  state.buffer.deleting++;
  stage.deleting += counted;
  state.commands.push({ kind: "delete", object: { location, stage: stage.id, bytes: counted, owner } });
}

export function onDeleted(state: State, { stage: id, bytes }: Garbage): void {
  const stage = state.stages[id]!;
  state.buffer.deleting--;
  stage.deleting -= bytes;
  takeRoom(state, stage, -bytes);
}

/** Notes a stored partition whose room is already taken. */
export function addCopy(state: State, partition: Partition, ref: PartitionRef, owner?: Executor): void {
  state.copies.set(partition, { ref, owner, readers: 0 });
  owner?.held.set(ref.location, partition);
  state.released.add(partition);
}

export function dropCopy(state: State, partition: Partition): void {
  const { ref, owner } = state.copies.get(partition)!;
  owner?.held.delete(ref.location);
  state.copies.delete(partition);
  deleteObject(state, state.stages[partition.stage]!, ref.location, ref.bytes, owner);
}

export function freeReleased(state: State): void {
  for (const partition of state.released) {
    if (state.rebuilds.pinned.has(partition)) continue;
    state.released.delete(partition);
    if (
      state.copies.get(partition)?.readers === 0 &&
      !isWanted(state.ledger, partition, state.absorbed.get(partition))
    )
      dropCopy(state, partition);
  }
}
