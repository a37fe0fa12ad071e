import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readJsonl, waitFor, writeFiles } from "../../support/jobs.ts";
import { barrier, rangeStage, readEpoch, sorted, startServing, upTo } from "../../support/serving.ts";

test("four ranks that synchronise on every batch share 1,001 rows equally, in each epoch", async () => {
  const serve = { consumers: 4, equal: true, batchSize: 32, epochs: 2 };
  const job = startServing({ stages: [rangeStage(1001), { name: "feed", serve }], args: ["--cpus", "1"] });
  const consumers = upTo(4).map((rank) => job.consumer(rank));
  const allReduce = barrier(4);
  for (const epoch of upTo(2)) {
    const shares = await Promise.all(consumers.map((consumer) => readEpoch(consumer, allReduce)));
    for (const share of shares)
      expect(share.map((batch) => batch.length)).toEqual([...Array<number>(7).fill(32), 26]);
    expect(new Set(shares.flat(2)).size).toBe(1000);
    for (const consumer of consumers) expect(consumer).toMatchObject({ epoch: epoch + 1, leftoverRows: 1 });
  }
  const { code, status, stderr } = await job.done;
  expect(code, stderr).toBe(0);
  expect(status.serve).toMatchObject({ epoch: 2, leftoverRows: 2 });
  expect(status.stages!.at(-1)).toMatchObject({ rowsIn: 2002, rowsOut: 2000 });
});

test("only the token admits a consumer, and one that waits does not starve another", async () => {
  const job = startServing({
    stages: [
      rangeStage(1000),
      { name: "feed", serve: { consumers: 2, batchSize: 10 } },
      { name: "save", inputs: ["ids"], write: { format: "jsonl", path: "out" } },
    ],
  });
  const [, url] = await job.waitForLog(/Serving at (\S+)\./);
  const { token } = JSON.parse(readFileSync(job.endpoint, "utf8")) as { token: string };
  expect(statSync(job.endpoint).mode & 0o077).toBe(0);
  await expect(readEpoch(job.consumer(0, { endpoint: url, token: "wrong" }))).rejects.toThrow(
    "refused the token",
  );
  await expect(readEpoch(job.consumer(2))).rejects.toThrow("no rank 2");

  let fast: number[][] = [];
  const slow = await readEpoch(job.consumer(0, { endpoint: url, token, prefetch: 1 }), async (batches) => {
    if (batches === 1) fast = await readEpoch(job.consumer(1));
  });
  expect(slow.length).toBeLessThanOrEqual(2);
  expect(sorted([...slow, ...fast].flat())).toEqual(upTo(1000));

  const { code, stdout, stderr, status } = await job.done;
  expect(code, stderr).toBe(0);
  expect(status.serve!.endpoint).toBe(url);
  expect(stdout + stderr).not.toContain(token);
  expect(readJsonl(job.dir, "out")).toHaveLength(1000);
});

test("a shuffle and ctx.random() follow the seed and the epoch, also through a buffer smaller than the shuffle's", async () => {
  async function run(splits: number, seed: number): Promise<{ id: number; noise: number }[][]> {
    const job = startServing({
      files: { "noise.mjs": "export default ({ id }, ctx) => ({ id, noise: ctx.random() });" },
      stages: [
        rangeStage(600, splits),
        { name: "noise", map: { module: "noise.mjs" } },
        { name: "feed", serve: { epochs: 2, shuffle: { bufferRows: 600, seed } } },
      ],
      spec: { scheduling: { bufferLimit: "4Ki" } },
    });
    const epochs = [];
    for await (const epoch of job.consumer().epochs()) {
      const rows = [];
      for await (const table of epoch)
        for (const { id, noise } of table) rows.push({ id: Number(id), noise: noise as number });
      epochs.push(rows);
    }
    const { code, status } = await job.done;
    expect(code).toBe(0);
    expect(status.buffer!.peakBytes).toBeLessThanOrEqual(4096);
    return epochs;
  }
  const [first, again, other] = await Promise.all([run(3, 7), run(5, 7), run(3, 8)]);
  const [zero, one] = first.map((rows) => rows.map(({ id }) => id));
  expect([sorted(zero!), sorted(one!)]).toEqual([upTo(600), upTo(600)]);
  expect(zero).not.toEqual(upTo(600));
  expect(zero).not.toEqual(one);
  expect(new Set(first.flat().map(({ noise }) => noise)).size).toBe(1200);
  expect(again).toEqual(first);
  expect(other[0]!.map(({ id }) => id)).not.toEqual(zero);
});

test("a limit counts afresh in each epoch, and an empty epoch ends", async () => {
  const lengths = await Promise.all(
    [25, 0].map(async (rows) => {
      const job = startServing({
        stages: [
          rangeStage(100_000),
          { name: "some", limit: { rows } },
          { name: "feed", serve: { epochs: 3 } },
        ],
      });
      const consumer = job.consumer();
      const epochs = [await readEpoch(consumer), await readEpoch(consumer), await readEpoch(consumer)];
      expect((await job.done).code).toBe(0);
      return epochs.map((epoch) => epoch.flat().length);
    }),
  );
  expect(lengths).toEqual([
    [25, 25, 25],
    [0, 0, 0],
  ]);
});

test("a task that a limit has cut may still be stopping when the next epoch is cut", async () => {
  const job = startServing({
    stages: [
      rangeStage(400, 4),
      { name: "block", map: { module: "block.mjs" } },
      { name: "some", limit: { rows: 5 } },
      { name: "feed", serve: { epochs: 3 } },
    ],
    files: {
      "block.mjs": `export default function (row) {
        if (row.id === 100) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4000);
        return row;
      }`,
    },
    args: ["--cpus", "4"],
  });
  const consumer = job.consumer();
  for (const _ of upTo(3)) expect((await readEpoch(consumer)).flat()).toHaveLength(5);
  expect((await job.done).code).toBe(0);
});

test("a slow consumer holds the producers back, and stopping ends the job early", async () => {
  const job = startServing({
    stages: [rangeStage(1e9, 1000), { name: "feed", serve: { batchSize: 100, epochs: 5 } }],
    spec: { scheduling: { bufferLimit: "256Ki" } },
  });
  const consumer = job.consumer();
  for await (const _ of consumer) break;
  const partitions = join(job.dir, ".headrace/test/partitions");
  await waitFor(() => readdirSync(partitions, { recursive: true }).length >= 3);
  await consumer.stop();
  const { code, status, stderr } = await job.done;
  expect(code, stderr).toBe(0);
  expect(status.stages![0]!.rowsOut).toBeLessThan(500_000);
  expect(status.stages![1]!.rowsOut).toBe(100);
});

test("a lost consumer fails the job and the other ranks within the time-out", async () => {
  const job = startServing({
    stages: [rangeStage(1e6), { name: "feed", serve: { consumers: 2, equal: true }, timeoutSeconds: 3 }],
    spec: { scheduling: { bufferLimit: "256Ki" } },
  });
  const [kept, lost] = [job.consumer(0), job.consumer(1)];
  const reading = readEpoch(kept).catch((error: unknown) => error);
  for await (const _ of lost) break;
  lost.close();
  expect(await reading).toMatchObject({
    reason: "ConsumerLost",
    message: expect.stringContaining("rank 1 has been gone"),
  });
  const { code, status } = await job.done;
  expect(code).toBe(1);
  expect(status.conditions![0]!.reason).toBe("ConsumerLost");
});

test("a consumer is told why the job failed", async () => {
  const job = startServing({
    files: {
      "late.mjs": `import { existsSync } from "node:fs";
        export default async (row, ctx) => {
          if (row.id === 0) return row;
          while (!existsSync(new URL("fail", import.meta.url))) await new Promise((go) => setTimeout(go, 20));
          throw new Error("no luck");
        };`,
    },
    stages: [rangeStage(2, 2), { name: "late", map: { module: "late.mjs" } }, { name: "feed", serve: {} }],
  });
  await expect(readEpoch(job.consumer(), () => writeFiles(job.dir, { fail: "" }))).rejects.toThrow("no luck");
});
