import type { Table } from "apache-arrow";
import { tableToRows } from "../data/convert/rows.ts";
import type { Row } from "../data/types/model.ts";
import { Consumer } from "../serve/client/consumer.ts";
import { JobError } from "../support/errors.ts";
import { build } from "./build.ts";
import { launchTransient } from "./launch.ts";
import { extend, type Pipeline } from "./pipeline.ts";
import type { IterOptions, Split, SplitOptions, Splits } from "./types.ts";

/** The longest time-out that a stage may have. A consumer in the driver's own process cannot be lost. */
const NO_TIMEOUT_SECONDS = 2_000_000;

export async function* rowsOf(pipeline: Pipeline, options: IterOptions): AsyncGenerator<Row> {
  for await (const batch of batchesOf(pipeline, options)) yield* tableToRows(batch);
}

export async function* batchesOf(pipeline: Pipeline, options: IterOptions): AsyncGenerator<Table> {
  const serve = { ...options, consumers: 1, epochs: 1, timeoutSeconds: NO_TIMEOUT_SECONDS };
  const [only] = await splitsOf(pipeline, serve);
  yield* only!;
}

export async function splitsOf(
  pipeline: Pipeline,
  options: SplitOptions & { consumers: number },
): Promise<Splits> {
  const { run, ended } = await launchTransient(build(extend(pipeline, { operation: "serve", options })));
  const { url, token, file } = run.serve!;
  const aborter = new AbortController();
  const { signal } = aborter;
  // Each connects only when it is read, so that its rank is free for another process.
  const consumers = Array.from(
    { length: options.consumers },
    (_, rank) => new Consumer({ endpoint: url, token, rank, signal, timeoutSeconds: NO_TIMEOUT_SECONDS }),
  );
  const done = ended.finally(() => consumers.forEach((consumer) => consumer.close()));
  done.catch((error: unknown) => aborter.abort(error));
  /** The ranks that want no more, and among them those that left early. */
  const [closedRanks, abandonedRanks] = [new Set<number>(), new Set<number>()];

  async function stop(): Promise<void> {
    aborter.abort(new JobError("Stopped", "The job was stopped before it had given all of its rows."));
    run.driver.interrupt();
    await done.catch(() => {});
  }

  async function leave(rank: number): Promise<void> {
    abandonedRanks.add(rank);
    if (closedRanks.add(rank).size === consumers.length) return stop();
    // If this fails, so has the job, which the other ranks are told.
    await consumers[rank]!.stop().catch(() => {});
  }

  async function* epochOf(rank: number): AsyncGenerator<Table> {
    if (closedRanks.has(rank)) {
      const why = abandonedRanks.has(rank) ? "was left early, which ends it" : "has given its last epoch";
      throw new JobError("Stopped", `Split ${rank} ${why}. Call iterSplit again, or give it more epochs.`);
    }
    let isComplete = false;
    try {
      yield* consumers[rank]!;
      isComplete = true;
    } catch (error) {
      // The job's own error is more specific than the consumer's.
      await leave(rank);
      if (closedRanks.size === consumers.length) await done;
      throw error;
    } finally {
      if (!isComplete && !abandonedRanks.has(rank)) await leave(rank);
    }
    if (consumers[rank]!.finished && closedRanks.add(rank).size === consumers.length) await done;
  }

  const splits = consumers.map((consumer, rank): Split => ({
    [Symbol.asyncIterator]: () => epochOf(rank),
    get leftoverRows() {
      return consumer.leftoverRows;
    },
  }));
  return Object.assign(splits, { endpoint: file, done, stop });
}
