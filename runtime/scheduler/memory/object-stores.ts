import type { Inventory } from "../../protocol/messages.ts";
import type { ResidentPartition } from "../../protocol/work.ts";
import { count } from "../../support/units.ts";
import { isWanted } from "../ledger/ledger.ts";
import type { Job } from "../model/job.ts";
import type { Executor } from "../model/stage.ts";
import { type BufferAccounts, usesBuffer } from "./buffer.ts";
import type { Partitions } from "./partitions.ts";

/**
 * Under the direct transport, a copy may be in an executor's memory, its object store. Only the outputs of deterministic
 * stages are, so lineage can bring back any of them, and the journal need not say where they are.
 */
export class ObjectStores {
  /** The `host:port` at which each executor offers its partitions. */
  readonly addresses = new WeakMap<Executor, string>();
  readonly #unreachable = new WeakSet<Executor>();
  readonly #job: Job;
  readonly #buffer: BufferAccounts;
  readonly #partitions: Partitions;

  constructor(job: Job, buffer: BufferAccounts, partitions: Partitions) {
    this.#job = job;
    this.#buffer = buffer;
    this.#partitions = partitions;
  }

  /** Takes back what an executor kept while it had no driver, and has it release the rest. */
  adopt(executor: Executor, { address, partitions }: Inventory): void {
    this.addresses.set(executor, address);
    const locations = partitions.filter((one) => !this.#adopt(executor, one)).map(({ ref }) => ref.location);
    if (locations.length > 0) this.#job.send(executor, { kind: "release", locations });
  }

  #adopt(owner: Executor, { task, index, ref }: ResidentPartition): boolean {
    const { ledger } = this.#job;
    const partition = ledger.tasks.get(task)?.outputs[index];
    if (!partition || !["missing", "awaited"].includes(this.#partitions.stateOf(partition))) return false;
    // The number of a task that was never committed is given out again, so only the content tells.
    const isSame = (["rows", "bytes", "digest", "rowsDigest"] as const).every(
      (field) => ref[field] === partition.ref[field],
    );
    const stage = this.#job.stageOf(partition);
    if (!isSame || !usesBuffer(stage) || !isWanted(ledger, partition)) return false;
    if (!this.#buffer.keepsCap(stage, ref.bytes)) return false;
    this.#buffer.add(stage, ref.bytes);
    this.#partitions.add(partition, { ref, owner });
    this.#job.needsPass = true;
    return true;
  }

  /** A new driver starts nothing while executors may still bring back what it would otherwise rebuild. */
  awaitsExecutors(): boolean {
    const { now, settings } = this.#job;
    if (this.#partitions.awaitsAny && now >= (settings.rejoinSeconds ?? 0)) this.#partitions.stopAwaiting();
    return this.#partitions.awaitsAny;
  }

  /** The executor has moved an object to storage. */
  onSpilled(executor: Executor, location: string): void {
    for (const { attempts } of executor.workers)
      for (const output of attempts.flatMap(({ withheld }) => withheld))
        if (output.ref.location === location) output.owner = undefined;
    const owned = this.#partitions.ownedBy(executor);
    const partition = owned.get(location);
    owned.delete(location);
    if (partition) this.#partitions.copyOf(partition)!.owner = undefined;
  }

  /** Asks the executor to move its partitions to storage, and says whether it has none left. */
  drain(executor: Executor): boolean {
    const isEmpty = this.#partitions.ownedBy(executor).size === 0;
    if (!isEmpty) this.#job.send(executor, { kind: "spill", forGood: false });
    return isEmpty;
  }

  onExecutorLost(executor: Executor): void {
    const lost = [...this.#partitions.ownedBy(executor).values()];
    if (lost.length === 0) return;
    for (const partition of lost) this.#partitions.delete(partition);
    this.#job.needsPass = true;
    this.#job.warn(
      `Executor ${executor.name} held ${count(lost.length, "partition")}, which lineage will rebuild.`,
    );
  }

  /** An executor that is connected but cannot be read from would lose each rebuilt copy too, so it gets no more. */
  onFetchFailed(executor: Executor): void {
    if (this.#unreachable.has(executor)) return;
    this.#unreachable.add(executor);
    this.#job.send(executor, { kind: "spill", forGood: true });
    this.#job.warn(
      `A partition could not be fetched from executor ${executor.name} at ${this.addresses.get(executor)}, which will ` +
        "use storage from now on. If its pod is healthy, let the job's executors reach each other on every TCP port.",
    );
  }
}
