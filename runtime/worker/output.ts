import { mergeColumns } from "../arrow/merge.ts";
import type { Columns } from "../arrow/model.ts";
import { columnsOf } from "../arrow/table.ts";
import { JobError } from "../support/errors.ts";
import { count } from "../support/units.ts";
import type { Chunk, Operator, TableChunk } from "./chunk.ts";
import { PartitionBuffer } from "./partition-buffer.ts";
import { encodeFile, type PartitionFile, rowsDigestOf } from "./partition-file.ts";
import type { Scope } from "./scope.ts";

/** This long after the last cut, output is published short, so that the next stage can begin. It doubles each time. */
const FIRST_LINGER_MS = 200;
const MAX_LINGER_MS = 1000;

/** Stops a replay that has published the last output that it was asked for. */
export const REPLAY_COMPLETE = new DOMException("The task has rebuilt what was lost.", "AbortError");

/** The end of a chain that feeds other stages: cuts partitions, checks replays, and publishes on credit. */
export class Output implements Operator {
  schema: Columns | undefined;
  readonly #scope: Scope;
  readonly #name: string;
  readonly #buffer: PartitionBuffer;
  #index = 0;
  #hasEnded = false;
  #writing: Promise<void> | undefined;
  #lingerMs = FIRST_LINGER_MS;
  #cutAt = performance.now();
  #cancelTimer: (() => void) | undefined;
  /** A cut that the timer began. */
  #lingering: Promise<void> | undefined;

  constructor(scope: Scope) {
    this.#scope = scope;
    this.#name = scope.stage.steps.at(-1)!.name;
    this.#buffer = new PartitionBuffer(this.#name, scope.attempt.cut);
  }

  async push(chunk: Chunk): Promise<void> {
    const { attempt, stage } = this.#scope;
    await this.#lingering;
    this.#buffer.add(chunk);
    await this.#replay();
    if (this.#index < attempt.recorded.length) return;
    for (let full = this.#buffer.takeFull(); full; full = this.#buffer.takeFull()) {
      this.#stopTimer();
      await this.#publishNew(full, false);
    }
    if (stage.deterministic && this.#buffer.rows >= attempt.cut.alignRows) this.#startTimer();
  }

  async settle(): Promise<void> {}

  async end(columns: Columns | undefined): Promise<void> {
    const { recorded } = this.#scope.attempt;
    this.#stopTimer();
    await this.#lingering;
    if (this.#index < recorded.length) {
      const missing = recorded.slice(this.#index).reduce((sum, { rows }) => sum + rows, -this.#buffer.rows);
      throw this.#diverged(`${count(missing, "row")} fewer`);
    }
    while (this.#buffer.rows > 0) await this.#publishNew(this.#buffer.takeSome(), true);
    this.#hasEnded = true;
    // Storage may take a turn of its own before it starts the write.
    setImmediate(this.#scope.computed.resolve);
    await this.#written();
    this.schema ??= columns;
  }

  /** Waits until all that was published is in storage. */
  async #written(): Promise<void> {
    const writing = this.#writing;
    if (writing) await this.#scope.meter.publishing.during(() => writing);
  }

  #startTimer(): void {
    if (this.#cancelTimer) return;
    const fire = () => {
      this.#cancelTimer = undefined;
      this.#lingerMs = Math.min(MAX_LINGER_MS, this.#lingerMs * 2);
      this.#lingering = this.#publishLingering().catch((error: unknown) => this.#scope.stop(error));
    };
    const waitMs = this.#cutAt + this.#lingerMs - performance.now();
    // Even the shortest timer would be passed over if the next call blocks the thread.
    if (waitMs <= 0) this.#cancelTimer = clearImmediate.bind(null, setImmediate(fire));
    else this.#cancelTimer = clearTimeout.bind(null, setTimeout(fire, waitMs));
  }

  #stopTimer(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
  }

  async #publishLingering(): Promise<void> {
    while (this.#buffer.rows >= this.#scope.attempt.cut.alignRows && !this.#scope.signal.aborted) {
      await this.#publishNew(this.#buffer.takeSome(), false);
    }
  }

  async #replay(): Promise<void> {
    const { recorded, ending } = this.#scope.attempt;
    while (this.#index < recorded.length) {
      const partition = this.#buffer.takeExactly(recorded[this.#index]!.rows);
      if (!partition) return;
      await this.#replayOne(partition);
    }
    if (ending === "stop") {
      await this.#written();
      throw REPLAY_COMPLETE;
    }
    if (ending === "expectEnd" && this.#buffer.rows > 0) throw this.#diverged("more rows");
  }

  async #replayOne(partition: TableChunk): Promise<void> {
    const { attempt, oneToOne } = this.#scope;
    const recorded = attempt.recorded[this.#index]!;
    const isWanted = attempt.rebuild.includes(this.#index);
    if (rowsDigestOf(partition.origins) !== recorded.rowsDigest) {
      throw this.#diverged(`other rows in partition ${this.#index}`);
    }
    // With one row for each row, other bytes (GPU arithmetic, sampling) can neither lose nor double a row.
    const file = isWanted || !oneToOne ? encodeFile(partition) : undefined;
    if (!oneToOne && file?.digest !== recorded.digest) {
      throw this.#diverged(`other values in partition ${this.#index}`);
    }
    const columns = this.#noteSchema(partition);
    if (file && isWanted) {
      await this.#written();
      this.#write(file, columns);
    } else {
      this.#index++;
    }
  }

  async #publishNew(partition: TableChunk, last: boolean): Promise<void> {
    const columns = this.#noteSchema(partition);
    const file = encodeFile(partition);
    await this.#written();
    if (this.#scope.stage.deterministic) await this.#scope.askCredit(file.bytes, last);
    this.#write(file, columns);
  }

  #noteSchema({ table }: TableChunk): Columns {
    const columns = columnsOf(table);
    this.schema = this.schema ? mergeColumns(this.schema, columns, this.#name) : columns;
    return columns;
  }

  /** One write runs while the chain computes the next partition. */
  #write({ pieces, ...ref }: PartitionFile, schema: Columns): void {
    const { host, attempt, stage, signal } = this.#scope;
    signal.throwIfAborted();
    const index = this.#index++;
    const options = { signal, durable: !stage.deterministic };
    this.#cutAt = performance.now();
    this.#writing = host.store.write(`${attempt.id}-${index}.arrow`, pieces, options).then((location) => {
      signal.throwIfAborted();
      this.#scope.unsent.push({
        kind: "published",
        attempt: attempt.id,
        index,
        partition: { ...ref, location },
        schema,
      });
      // The last one travels with `finished`.
      if (!this.#hasEnded) host.report(...this.#scope.unsent.splice(0));
    });
    this.#writing.catch((error: unknown) => this.#scope.stop(error));
  }

  #diverged(difference: string): JobError {
    return new JobError(
      "ReplayDiverged",
      `Stage "${this.#scope.stage.name}" gave ${difference} when task ${this.#scope.attempt.task} ran again ` +
        "after a failure. Recovery needs the same rows from the same input: draw random numbers from " +
        "ctx.random(), or set deterministic: false on the stage.",
    );
  }
}
