import type { Table } from "apache-arrow";
import { tableToRows } from "../data/convert/rows.ts";
import type { Row } from "../data/types/model.ts";
import { Consumer } from "../serve/client/consumer.ts";
import { JobError } from "../support/errors.ts";
import { build } from "./build.ts";
import { launchTransient } from "./launch.ts";
import { extend, type Pipeline } from "./pipeline.ts";
import type { IterOptions, Split, SplitOptions, Splits } from "./types.ts";

/** The longest that a stage may be given. A loop in the driver's own process cannot get lost. */
const NO_TIMEOUT_SECONDS = 2_000_000;

export async function* rowsOf(pipeline: Pipeline, options: IterOptions): AsyncGenerator<Row> {
  for await (const batch of batchesOf(pipeline, options)) yield* tableToRows(batch);
}

export async function* batchesOf(pipeline: Pipeline, options: IterOptions): AsyncGenerator<Table> {
  const job = await startServing(pipeline, {
    ...options,
    consumers: 1,
    epochs: 1,
    timeoutSeconds: NO_TIMEOUT_SECONDS,
  });
  yield* job.epochOf(0);
}

export async function splitsOf(
  pipeline: Pipeline,
  options: SplitOptions & { consumers: number },
): Promise<Splits> {
  const job = await startServing(pipeline, options);
  const splits = job.consumers.map((consumer, rank): Split => ({
    [Symbol.asyncIterator]: () => job.epochOf(rank),
    get leftoverRows() {
      return consumer.leftoverRows;
    },
  }));
  return Object.assign(splits, { endpoint: job.endpoint, done: job.done, stop: job.stop });
}

interface Serving {
  /** Each connects only when it is read, so that its rank is free for another process. */
  consumers: Consumer[];
  endpoint: string;
  done: Promise<void>;
  stop: () => Promise<void>;
  epochOf(rank: number): AsyncGenerator<Table>;
}

async function startServing(
  pipeline: Pipeline,
  options: SplitOptions & { consumers: number },
): Promise<Serving> {
  const { run, ended } = await launchTransient(build(extend(pipeline, { operation: "serve", options })));
  const { url, token, file } = run.serve!;
  const aborter = new AbortController();
  const { signal } = aborter;
  const consumers = Array.from(
    { length: options.consumers },
    (_, rank) => new Consumer({ endpoint: url, token, rank, signal, timeoutSeconds: NO_TIMEOUT_SECONDS }),
  );
  const done = ended.finally(() => consumers.forEach((consumer) => consumer.close()));
  done.catch((error: unknown) => aborter.abort(error));
  /** The ranks that want no more, and among them those that left early. */
  const [over, left] = [new Set<number>(), new Set<number>()];

  async function stop(): Promise<void> {
    aborter.abort(new JobError("Stopped", "The job was stopped before it had given all of its rows."));
    run.driver.interrupt();
    await done.catch(() => {});
  }

  async function leave(rank: number): Promise<void> {
    left.add(rank);
    if (over.add(rank).size === consumers.length) return stop();
    // If this fails, so has the job, which the other ranks are told.
    await consumers[rank]!.stop().catch(() => {});
  }

  async function* epochOf(rank: number): AsyncGenerator<Table> {
    if (over.has(rank)) {
      const why = left.has(rank) ? "was left early, which ends it" : "has given its last epoch";
      throw new JobError("Stopped", `Split ${rank} ${why}. Call iterSplit again, or give it more epochs.`);
    }
    let isWhole = false;
    try {
      yield* consumers[rank]!;
      isWhole = true;
    } catch (error) {
      // The job's own failure says more than a consumer's account of it.
      await leave(rank);
      if (over.size === consumers.length) await done;
      throw error;
    } finally {
      if (!isWhole && !left.has(rank)) await leave(rank);
    }
    if (consumers[rank]!.finished && over.add(rank).size === consumers.length) await done;
  }

  return { consumers, endpoint: file, done, stop, epochOf };
}
