import { appendFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { Dataset, tensor } from "../../../runtime/index.ts";
import { storageFor } from "../../../runtime/storage/registry.ts";
import { tempDir, writeFiles } from "../../support/jobs.ts";
import { startS3 } from "../../support/storage/s3.ts";

let s3: Awaited<ReturnType<typeof startS3>>;

beforeAll(async () => {
  s3 = await startS3("minio");
  for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
});
afterAll(() => s3.stop());

test("a cache in a bucket keeps its rows' types, and follows the versions of its inputs", async () => {
  const bucket = await s3.createBucket();
  const storage = storageFor(bucket);
  const dataset = Dataset.readJsonl<{ id: number }>(`${bucket}/in`)
    .configure({ dir: tempDir(), cpus: 1, storage: { url: `${bucket}/state` } })
    .map(({ id }) => ({
      id,
      by: process.pid,
      image: tensor(new Uint8Array(2 * id), [id, 2]),
      at: new Date(id),
    }));

  await storage.write(`${bucket}/in/a.jsonl`, Buffer.from('{"id":1}\n'));
  const [first] = await dataset.withCache(`${bucket}/cache`).take();
  expect(first).toMatchObject({ id: 1, image: { shape: [1, 2] }, at: new Date(1) });
  expect(await dataset.withCache(`${bucket}/cache`).take()).toEqual([first]);

  await storage.write(`${bucket}/in/a.jsonl`, Buffer.from('{"id":2}\n'));
  expect(await dataset.withCache(`${bucket}/cache`).take()).toMatchObject([{ id: 2 }]);
  const urls = (await Array.fromAsync(storage.list(bucket))).flat().map(({ url }) => url);
  expect(urls.filter((url) => url.endsWith("/_SUCCESS"))).toHaveLength(1);
  expect(urls.filter((url) => url.startsWith(`${bucket}/state`))).toEqual([]);
});

test("a cache in a bucket recovers its skipped rows once, before the epochs of a serve", async () => {
  const bucket = await s3.createBucket();
  const dir = tempDir({ outage: "", calls: "" });
  const dataset = Dataset.range(6)
    .configure({ dir, cpus: 2, storage: { url: `${bucket}/state` } })
    .map(
      ({ id }) => {
        appendFileSync(`${dir}/calls`, String(id));
        if (id % 3 === 0 && existsSync(`${dir}/outage`)) throw new Error("The server is down.");
        return { id };
      },
      { onError: { action: "skip" } },
    )
    .withCache(`${bucket}/cache`);
  expect(await dataset.count()).toBe(4);
  rmSync(`${dir}/outage`);
  writeFiles(dir, { calls: "" });
  const splits = await dataset.iterSplit(1, { batchSize: 10, epochs: 2 });
  for (const _ of [0, 1]) {
    const ids = (await Array.fromAsync(splits[0]!)).flatMap((batch) =>
      Array.from(batch.getChild("id")!, Number),
    );
    expect(ids.sort((a, b) => a - b)).toEqual([0, 1, 2, 3, 4, 5]);
  }
  await splits.done;
  expect(readFileSync(`${dir}/calls`, "utf8").split("").sort()).toEqual(["0", "3"]);
});

test("a cache follows a model in a bucket that `with` names", async () => {
  const bucket = await s3.createBucket();
  const upload = (text: string) => storageFor(bucket).write(`${bucket}/bert/model.bin`, Buffer.from(text));
  const dataset = Dataset.range(1)
    .configure({ dir: tempDir(), cpus: 1 })
    .map(() => ({ draw: crypto.randomUUID() }), { with: { from: `${bucket}/bert` } })
    .withCache(`${bucket}/cache`);

  await upload("first");
  const first = await dataset.take();
  await upload("first");
  expect(await dataset.take()).toEqual(first);
  await upload("retrained");
  expect(await dataset.take()).not.toEqual(first);
});
