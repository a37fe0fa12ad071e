import { join } from "node:path";
import { onTestFinished } from "vitest";
import { Consumer, type ConsumerOptions } from "../../runtime/index.ts";
import type { JobSpecInput } from "../../runtime/spec/schema/job.ts";
import { type JobOptions, startJob } from "./jobs.ts";

type Stage = JobSpecInput["stages"][number];

export function rangeStage(count: number, splits = 8): Stage {
  return { name: "ids", read: { format: "range", count, splits } };
}

/** A job that is killed at the test's end, and a way to make its consumers. */
export function startServing(options: JobOptions) {
  const job = startJob(options);
  onTestFinished(() => job.kill());
  const endpoint = join(job.dir, ".headrace", options.name ?? "test", "serve.json");
  function consumer(rank = 0, more: Partial<ConsumerOptions> = {}): Consumer {
    const made = new Consumer({ endpoint, rank, ...more });
    onTestFinished(() => made.close());
    return made;
  }
  return { ...job, endpoint, consumer };
}

/** The ids in each batch of one epoch. `onBatch` stands in for a training step. */
export async function readEpoch(
  consumer: Consumer,
  onBatch: (batches: number) => unknown = () => {},
): Promise<number[][]> {
  const batches: number[][] = [];
  for await (const table of consumer) {
    batches.push(Array.from(table.getChild("id")!, Number));
    await onBatch(batches.length);
  }
  return batches;
}

export const upTo = (count: number) => [...Array(count).keys()];
export const sorted = (ids: number[]) => ids.toSorted((a, b) => a - b);

/** Resolves for all of `parties` callers once the last has called, as an all-reduce does. */
export function barrier(parties: number): () => Promise<void> {
  let waiting: (() => void)[] = [];
  return () =>
    new Promise((resolve) => {
      if (waiting.push(resolve) < parties) return;
      for (const release of waiting) release();
      waiting = [];
    });
}
