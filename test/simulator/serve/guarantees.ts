import assert from "node:assert/strict";
import { sumOf } from "../../../runtime/support/iterables.ts";
import type { Serving } from "./serving.ts";

/** What docs/reference/serve.md promises of one epoch, in which the stages above gave these rows. */
export function checkEpoch({ spec, consumers }: Serving, epoch: number, rows: number[]): void {
  const offered = new Set(rows);
  const served = consumers.flatMap(({ batches }) => batches[epoch]!.flat());
  const distinct = new Set(served);
  const hasRestarts = consumers.some(({ restarts }) => restarts > 0);
  assert(distinct.isSubsetOf(offered), `epoch ${epoch} served a row that is not its own`);
  assert(hasRestarts || distinct.size === served.length, `epoch ${epoch} served a row twice`);

  const finished = consumers.filter((one) => one.epoch > epoch);
  const unfinished = consumers.filter((one) => one.epoch <= epoch);
  assert(
    unfinished.every(({ isStopped }) => isStopped),
    `the job ended before a consumer had finished epoch ${epoch}`,
  );
  if (finished.length === 0) return;

  const missing = offered.size - distinct.size;
  const prefetched = sumOf(unfinished, ({ assignedRows, batches }) =>
    Math.max(0, (assignedRows[epoch] ?? 0) - (hasRestarts ? 0 : batches[epoch]!.flat().length)),
  );
  const leftover = spec.equal ? consumers.length - 1 : 0;
  assert(missing <= prefetched + leftover, `epoch ${epoch} lost ${missing} of ${offered.size} rows`);
  if (hasRestarts) return;

  const sizes = finished.map(({ batches }) => batches[epoch]!.map(({ length }) => length));
  if (spec.equal) for (const one of sizes) assert.deepEqual(one, sizes[0], "the shares are not equal");
  if (unfinished.length > 0) return;
  for (const { leftovers } of finished)
    assert.equal(leftovers[epoch], missing, "a consumer was told the wrong number of leftover rows");
  const short = (spec.equal ? sizes[0]! : sizes.flat()).filter((size) => size !== spec.batchSize);
  assert(!spec.batchSize || short.length <= 1, `epoch ${epoch} had ${short.length} short batches`);
}
