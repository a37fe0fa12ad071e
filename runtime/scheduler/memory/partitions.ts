import type { Partition, Slice } from "../../protocol/journal.ts";
import { firstOf } from "../../support/iterables.ts";
import { isWanted, partitionOf } from "../ledger/ledger.ts";
import type { Job } from "../model/job.ts";
import type { Copy, Executor, Output } from "../model/stage.ts";
import type { BufferAccounts } from "./buffer.ts";

/**
 * - `stored`: a copy is in storage, or in an executor's object store.
 * - `awaited`: an executor had it under an earlier driver, and may yet bring it back.
 * - `rebuilding`: a replay has credit for it.
 * - `missing`: it is lost or deleted. If a task needs it, lineage makes it again.
 */
type PartitionState = "stored" | "awaited" | "rebuilding" | "missing";

/** Where the bytes of each partition are. The ledger has only what a partition is, and who needs it. */
export class Partitions {
  readonly #job: Job;
  readonly #buffer: BufferAccounts;
  /** Oldest first. Missing partitions are left out. */
  readonly #states = new Map<Partition, Copy | "awaited" | "rebuilding">();
  #awaited = 0;
  readonly #byOwner = new WeakMap<Executor, Map<string, Partition>>();
  /** How many of a partition's open readers have its rows in their own memory. */
  readonly #satisfied = new Map<Partition, number>();

  constructor(job: Job, buffer: BufferAccounts) {
    this.#job = job;
    this.#buffer = buffer;
  }

  stateOf(partition: Partition): PartitionState {
    const state = this.#states.get(partition) ?? "missing";
    return typeof state === "string" ? state : "stored";
  }

  copyOf(partition: Partition): Copy | undefined {
    const state = this.#states.get(partition);
    return typeof state === "object" ? state : undefined;
  }

  /** Oldest first. */
  stored(): Partition[] {
    return [...this.#states.keys()].filter((partition) => this.copyOf(partition));
  }

  /** The partitions in an executor's object store, by location. */
  ownedBy(executor: Executor): Map<string, Partition> {
    if (!this.#byOwner.has(executor)) this.#byOwner.set(executor, new Map());
    return this.#byOwner.get(executor)!;
  }

  firstMissing(inputs: Slice[]): Partition | undefined {
    const { ledger } = this.#job;
    const slice = inputs.find((input) => !this.copyOf(partitionOf(ledger, input)));
    return slice && partitionOf(ledger, slice);
  }

  isWanted(partition: Partition): boolean {
    return isWanted(this.#job.ledger, partition, this.#satisfied.get(partition));
  }

  /** Notes a copy whose bytes the buffer has counted already. */
  add(partition: Partition, { ref, owner }: Output): void {
    this.#forget(partition);
    this.#states.set(partition, { ref, owner, readers: 0 });
    if (owner) this.ownedBy(owner).set(ref.location, partition);
    this.#job.released.add(partition);
  }

  delete(partition: Partition): void {
    const { ref, owner } = this.copyOf(partition)!;
    if (owner) this.ownedBy(owner).delete(ref.location);
    this.#forget(partition);
    this.#buffer.delete(this.#job.stageOf(partition), ref.location, ref.bytes, owner);
  }

  #forget(partition: Partition): void {
    if (this.#states.get(partition) === "awaited") this.#awaited--;
    this.#states.delete(partition);
  }

  beginRebuild(partition: Partition): void {
    this.#buffer.add(this.#job.stageOf(partition), partition.ref.bytes);
    if (this.stateOf(partition) === "missing") this.#states.set(partition, "rebuilding");
  }

  cancelRebuild(partition: Partition): void {
    if (this.stateOf(partition) === "rebuilding") this.#forget(partition);
  }

  await(partition: Partition): void {
    this.#states.set(partition, "awaited");
    this.#awaited++;
  }

  get awaitsAny(): boolean {
    return this.#awaited > 0;
  }

  stopAwaiting(): void {
    for (const [partition, state] of this.#states) if (state === "awaited") this.#forget(partition);
  }

  /** An attempt has no more use for its copy. */
  release({ partition, copy }: { partition: Partition; copy: Copy }): void {
    copy.readers--;
    this.#job.released.add(partition);
  }

  /** An open task has taken the partition's rows into its memory (1), or no longer has them there (-1). */
  countSatisfied(partition: Partition, change: 1 | -1): void {
    const readers = (this.#satisfied.get(partition) ?? 0) + change;
    if (readers > 0) this.#satisfied.set(partition, readers);
    else this.#satisfied.delete(partition);
  }

  /** Deletes the released partitions that nothing needs. Those that are `pinned` are checked again later. */
  collect(pinned: Set<Partition>): void {
    const { released } = this.#job;
    for (const partition of released) {
      if (pinned.has(partition)) continue;
      released.delete(partition);
      if (this.copyOf(partition)?.readers === 0 && !this.isWanted(partition)) this.delete(partition);
    }
  }

  hasUncollected(pinned: Set<Partition>): boolean {
    const { released } = this.#job;
    return released.size > 0 && firstOf(released, (partition) => !pinned.has(partition)) !== undefined;
  }
}
