import type { Table } from "apache-arrow";
import { deferred } from "../../support/async.ts";
import { JobError } from "../../support/errors.ts";
import { DEFAULT_TIMEOUT_SECONDS } from "../protocol.ts";
import { Connection } from "./connection.ts";
import { DiscoveryClient } from "./discovery.ts";

/** The job may end before its goodbye arrives. */
const GOODBYE_MS = 10_000;

export interface ConsumerOptions {
  /** The URL in the job's `status.serve.endpoint`, or the path of a local run's `serve.json`. */
  endpoint: string;
  /** Needed with a URL. Defaults to `HEADRACE_SERVE_TOKEN`. */
  token?: string;
  /** From 0 up to `serve.consumers`. Defaults to 0. */
  rank?: number;
  /** Batches to fetch ahead of the one in use. Defaults to 2. */
  prefetch?: number;
  /** How long the job may be out of reach. Defaults to 300. */
  timeoutSeconds?: number;
  /** Disconnects, and makes the iteration throw the signal's reason. */
  signal?: AbortSignal;
}

/**
 * Takes one rank's batches from a job's `serve` stage. Each iteration is one epoch.
 *
 * @example
 * const consumer = new Consumer({ endpoint: ".headrace/train/serve.json", rank: 0 });
 * for await (const epoch of consumer.epochs()) for await (const batch of epoch) train(batch);
 */
export class Consumer implements AsyncIterable<Table> {
  /** Rows that no consumer got in the epoch that ended last. */
  leftoverRows = 0;
  /** Time spent waiting for batches. */
  waitSeconds = 0;
  readonly #connection: Connection;
  #changed = deferred();
  #isStopped = false;

  constructor(options: ConsumerOptions) {
    const {
      endpoint,
      token,
      rank = 0,
      prefetch = 2,
      timeoutSeconds = DEFAULT_TIMEOUT_SECONDS,
      signal,
    } = options;
    for (const [name, value] of Object.entries({ rank, prefetch })) {
      if (!Number.isSafeInteger(value) || value < 0)
        throw new RangeError(`A consumer's ${name} is a whole number from 0, not ${value}.`);
    }
    const onChange = () => {
      this.#changed.resolve();
      this.#changed = deferred();
    };
    this.#connection = new Connection({
      discovery: new DiscoveryClient(endpoint, token),
      rank,
      prefetch,
      timeoutSeconds,
      onChange,
    });
    if (signal?.aborted) this.#connection.end(signal.reason);
    signal?.addEventListener("abort", () => this.#connection.end(signal.reason), { once: true });
  }

  /** The epoch, from 0, of the next batch. A consumer that has restarted knows it once it is connected. */
  get epoch(): number {
    return this.#connection.progress?.place.epoch ?? 0;
  }

  /** Whether it has had every epoch, or has stopped. */
  get finished(): boolean {
    return this.#isStopped || this.epoch >= this.#connection.epochs;
  }

  /** The rest of the present epoch. Asking for a batch tells the job that the one before is done with. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Table, void> {
    const { fromIpc } = await import("../../data/ipc/ipc.ts");
    for (;;) {
      this.#connection.ack();
      const startedAt = performance.now();
      const taken = await this.#until(() => (this.finished ? "finished" : this.#connection.take()));
      this.waitSeconds += (performance.now() - startedAt) / 1000;
      if (taken === "finished") return;
      if (taken.delivery.kind === "batch") {
        yield fromIpc(taken.body);
        continue;
      }
      this.leftoverRows = taken.delivery.leftoverRows;
      this.#connection.ack();
      if (this.finished) await this.#leave();
      return;
    }
  }

  /** Each epoch that is left. */
  async *epochs(): AsyncGenerator<AsyncIterable<Table>, void> {
    await this.#until(() => this.finished || this.#connection.progress);
    while (!this.finished) yield this;
  }

  /** Tells the job that this rank wants no more rows. It succeeds once every rank has stopped or finished. */
  async stop(): Promise<void> {
    if (this.finished || this.#connection.ended) return;
    this.#isStopped = true;
    this.#connection.stop();
    await this.#until(() => this.#connection.progress ?? this.#connection.ended);
    await this.#leave();
  }

  /** Disconnects. The job waits for a consumer of this rank to come back. */
  close(): void {
    this.#connection.end(new JobError("ConsumerClosed", "The consumer has been closed."));
  }

  async #leave(): Promise<void> {
    const timer = setTimeout(() => this.close(), GOODBYE_MS);
    await this.#until(() => this.#connection.ended);
    clearTimeout(timer);
  }

  async #until<T>(probe: () => T | undefined | false): Promise<T> {
    this.#connection.start();
    for (;;) {
      const result = probe();
      if (result) return result;
      if (this.#connection.ended) throw this.#connection.ended.reason;
      const keepAlive = setInterval(() => {}, 2 ** 30);
      await this.#changed.promise;
      clearInterval(keepAlive);
    }
  }
}
