import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { Dataset, tensor } from "../../../runtime/index.ts";
import { storageFor } from "../../../runtime/storage/registry.ts";
import { tempDir } from "../../support/jobs.ts";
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
