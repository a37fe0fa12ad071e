// A user's program, written against the release. It is compiled and never run.
/* oxlint-disable typescript/unbound-method */
import { Consumer, Dataset, JobError, tensor } from "headrace";
import type { ConsumerOptions, Context, CustomSink, CustomSource, Row, SinkContext, Tensor } from "headrace";

const pixels: Tensor<Float32Array> = tensor(new Float32Array(6), [2, 3]);
const row: Row = { pixels, height: pixels.shape[0] };
const failure: string = new JobError("Reason", "message", { cause: row }).reason;

async function load({ id }: { id: number }, ctx: Context<{ url: string }>) {
  for (const log of [ctx.log, ctx.log.info, ctx.log.warn, ctx.log.error]) log(failure);
  ctx.signal.throwIfAborted();
  const file = ctx.open(ctx.args.url);
  const bytes: Uint8Array = await file.read(0, await file.size());
  for await (const piece of file.stream(0, 1)) bytes.set(piece);
  return { id, bytes, draw: ctx.random() };
}

class Model {
  setup(_ctx: Context) {}
  call({ id }: { id: number }) {
    return { id };
  }
  close() {}
}

const source: CustomSource<{ page: number }> = { splits: () => [{ page: 0 }], read: ({ page }) => [{ page }] };
const sink: CustomSink = {
  setup: (ctx: Context) => ctx.args,
  call: (batch, ctx: SinkContext): [number, string, Row[]] => [batch.numRows, ctx.key, ctx.rows()],
  close() {},
};

const ids: Dataset<{ id: number }> = Dataset.range(10, { splits: 2 })
  .configure({ name: "a", dir: ".", cpus: 1, gpus: 1, stateDir: "state", fresh: true })
  .configure({ scheduling: { bufferLimit: "1Gi" }, env: [{ name: "A", value: "b" }] })
  .map(load, { with: { url: "a" }, name: "load", concurrency: 2, retries: 1, timeoutSeconds: 1, fuse: false })
  .map(Model, { resources: { gpu: 1 }, pool: "gpu", instances: { min: 1, max: 2 }, schema: { id: "int32" } })
  .filter(({ id }) => id > 0, { onError: { action: "skip", maxRows: 1, deadLetter: "rejected" } })
  .flatMap((one) => [one, one], { deterministic: false })
  .mapBatches((batch) => ({ id: new Int32Array(batch.numRows) }), { batchSize: 8 })
  .limit(5)
  .union(Dataset.range(1))
  .withCache("cache", { name: "keep", pool: "cpu" });

ids.map({ use: "image.decode", with: { width: 1 } });
ids.mapBatches({ module: new URL("model.py", import.meta.url), export: "Model" }, { batchFormat: "pandas" });
Dataset.read({ splits: source.splits, read: ({ page }) => [{ page }] });
Dataset.readParquet<{ a: string }>(["a", "b"], { columns: ["a"] }).map(({ a }) => ({ size: a.length }));
Dataset.readArrow("a", { pathColumn: "path" });
Dataset.readCsv("a", { delimiter: ";", header: true });
Dataset.readJsonl("a");
Dataset.readJson("a", { rowsKey: "data" });
Dataset.readText("a").map(({ text }) => ({ size: text.length }));
Dataset.readBinary("a").map(({ path, bytes }) => ({ path, size: bytes.byteLength }));
Dataset.readFiles("a").map(({ path, size }) => ({ path, next: size + 1 }));

const results: { rows: number; skippedRows: number }[] = await Promise.all([
  ids.writeParquet("a", { mode: "append", partitionBy: ["id"], compression: "zstd" }),
  ids.writeArrow("a"),
  ids.writeCsv("a", { escapeFormulas: true }),
  ids.writeJsonl("a"),
  ids.writeBinary("a", { bytesColumn: "b", nameColumn: "n", extension: "bin" }),
  ids.write(sink, { batchSize: 10 }),
]);
const numbers: number[] = [results.length, await ids.count(), (await (await ids.cache("a")).take(1))[0]!.id];
for await (const { id } of ids.iter({ shuffle: { bufferRows: 10, seed: 1 } })) numbers.push(id);
for await (const batch of ids.iterBatches({ batchSize: 10 })) numbers.push(batch.numRows);
const manifest: Record<string, unknown> = await ids.toManifest({ write: { format: "jsonl", path: "a" } });

const splits = await ids.iterSplit(2, { equal: true, batchSize: 1, epochs: 2, timeoutSeconds: 1 });
for await (const batch of splits[0]!) numbers.push(batch.numRows, splits[0]!.leftoverRows);
await Promise.all([splits.done, splits.stop()]);
console.log(manifest);

const options: ConsumerOptions = { endpoint: splits.endpoint };
const signal = AbortSignal.timeout(1);
const consumer = new Consumer({ ...options, token: "t", rank: 0, prefetch: 1, timeoutSeconds: 1, signal });
for await (const batch of consumer) numbers.push(batch.numRows);
for await (const epoch of consumer.epochs()) for await (const batch of epoch) numbers.push(batch.numRows);
numbers.push(consumer.epoch, consumer.leftoverRows, consumer.waitSeconds, Number(consumer.finished));
await consumer.stop();
consumer.close();
