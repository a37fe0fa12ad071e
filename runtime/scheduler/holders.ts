import type { DriverMessage, Inventory } from "../protocol/messages.ts";
import type { ResidentPartition } from "../protocol/work.ts";
import { count } from "../support/units.ts";
import { addCopy, dropCopy, hardRoom, takeRoom, usesBuffer } from "./buffer.ts";
import { isWanted, type Partition } from "./ledger.ts";
import type { Executor, State } from "./state.ts";

// Under the direct transport, a copy may be in an executor's memory. Only deterministic stages' are, so lineage can
// bring back any of them, and the journal need not say where they are.

function tell(state: State, { name }: Executor, message: DriverMessage): void {
  state.commands.push({ kind: "send", executor: name, message });
}

/** Takes back what an executor kept while it had no driver, and has it free the rest. */
export function adoptInventory(state: State, executor: Executor, { address, partitions }: Inventory): void {
  executor.address = address;
  const locations = partitions.filter((held) => !adopt(state, executor, held)).map(({ ref }) => ref.location);
  if (locations.length > 0) tell(state, executor, { kind: "release", locations });
}

function adopt(state: State, executor: Executor, { task, index, ref }: ResidentPartition): boolean {
  const { ledger, copies, rebuilds } = state;
  const partition = ledger.tasks.get(task)?.outputs[index];
  if (!partition || copies.has(partition) || rebuilds.underway.has(partition)) return false;
  // The number of a task that was never committed is given out again, so only the content tells.
  const isSame = (["rows", "bytes", "digest", "rowsDigest"] as const).every(
    (field) => ref[field] === partition.ref[field],
  );
  const stage = state.stages[partition.stage]!;
  if (!isSame || !usesBuffer(stage) || !isWanted(ledger, partition)) return false;
  if (stage.buffered > 0 && ref.bytes > hardRoom(state, stage)) return false;
  takeRoom(state, stage, ref.bytes);
  addCopy(state, partition, ref, executor);
  state.awaited.delete(partition);
  rebuilds.stale = true;
  return true;
}

/** A new driver starts nothing while executors may still bring back what it would otherwise rebuild. */
export function awaitsObjectStores({ awaited, now, settings }: State): boolean {
  if (awaited.size > 0 && now >= (settings.rejoinSeconds ?? 0)) awaited.clear();
  return awaited.size > 0;
}

export function onSpilled(state: State, name: string, location: string): void {
  const executor = state.executors.get(name);
  for (const { runs } of executor?.runners ?? [])
    for (const output of runs.flatMap(({ withheld }) => withheld))
      if (output.ref.location === location) output.owner = undefined;
  const partition = executor?.held.get(location);
  if (!partition) return;
  executor!.held.delete(location);
  state.copies.get(partition)!.owner = undefined;
}

/** Whether it holds nothing. If it does, it is asked to move that to storage. */
export function isEmptied(state: State, executor: Executor): boolean {
  if (executor.held.size > 0) tell(state, executor, { kind: "spill", forGood: false });
  return executor.held.size === 0;
}

export function loseInventory(state: State, executor: Executor): void {
  const lost = [...executor.held.values()];
  if (lost.length === 0) return;
  for (const partition of lost) dropCopy(state, partition);
  state.rebuilds.stale = true;
  const message = `Executor ${executor.name} held ${count(lost.length, "partition")}, which lineage will rebuild.`;
  state.commands.push({ kind: "warn", message });
}

/** An object store that is connected but cannot be read from would lose each rebuilt copy too, so it gets no more. */
export function distrustObjectStore(state: State, partition: Partition): void {
  const { owner } = state.copies.get(partition)!;
  if (!owner || owner.isDistrusted) return;
  owner.isDistrusted = true;
  tell(state, owner, { kind: "spill", forGood: true });
  state.commands.push({
    kind: "warn",
    message:
      `A partition could not be fetched from executor ${owner.name} at ${owner.address}, which will use storage ` +
      "from now on. If its pod is healthy, let the job's executors reach each other on every TCP port.",
  });
}
