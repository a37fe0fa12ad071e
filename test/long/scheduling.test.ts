import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { type JobResult, readJsonl, runJob } from "../support/jobs.ts";

const MiB = 2 ** 20;

const range = (count: number, splits?: number) => ({
  name: "ids",
  read: { format: "range" as const, count, splits },
});
const fn = (name: string, more = {}) => ({ module: "stages.mjs", export: name, ...more });
const save = (path = "out", more = {}) => ({
  name: path,
  write: { format: "jsonl" as const, path },
  ...more,
});
const stageOf = ({ status }: JobResult, name: string) => status.stages!.find((stage) => stage.name === name)!;
const ids = (...path: string[]) =>
  readJsonl<{ id: number }>(...path)
    .map(({ id }) => id)
    .sort((a, b) => a - b);
const upTo = (count: number) => [...Array(count).keys()];

async function succeed(source: string, options: Parameters<typeof runJob>[0]) {
  const files = { "stages.mjs": `import { setTimeout as sleep } from "node:timers/promises";\n${source}` };
  const result = await runJob({ ...options, files });
  expect(result.code, result.stderr).toBe(0);
  return result;
}

test("one row expands to 2 GB under a 64 MiB cap: the generator pauses, and memory stays bounded", async () => {
  const result = await succeed(
    `import { readdirSync, statSync } from "node:fs";
     export function* expand() {
       for (let id = 0; id < 2048; id++) yield { id, rss: process.memoryUsage.rss(), data: Buffer.alloc(${MiB}, id) };
     }
     function storedBytes(folder) {
       const files = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".arrow"));
       return files.reduce((total, name) => total + (statSync(folder + "/" + name, { throwIfNoEntry: false })?.size ?? 0), 0);
     }
     export async function slow({ id, rss, data }) {
       await sleep(1);
       const stored = id % 16 === 0 ? storedBytes(import.meta.dirname + "/.headrace/test/partitions") : 0;
       return { id, intact: data.length === ${MiB} && data.at(-1) === id % 256, rss, stored };
     }`,
    {
      stages: [
        range(1),
        { name: "expand", flatMap: fn("expand") },
        { name: "slow", map: fn("slow"), fuse: false },
        save(),
      ],
      spec: { scheduling: { bufferLimit: "64Mi" } },
      args: ["--cpus", "1"],
    },
  );
  const rows = readJsonl<{ intact: boolean; rss: number; stored: number }>(result.dir, "out");
  expect(ids(result.dir, "out")).toEqual(upTo(2048));
  expect(rows.every(({ intact }) => intact)).toBe(true);
  expect(result.status.buffer!.peakBytes).toBeLessThanOrEqual(64 * MiB);
  expect(Math.max(...rows.map(({ stored }) => stored))).toBeLessThanOrEqual(64 * MiB);
  expect(Math.max(...rows.map(({ rss }) => rss))).toBeLessThan(512 * MiB);
});

test("twenty 8 MB rows pass under a 1 MB cap, one at a time and with a warning", async () => {
  const result = await succeed(
    `export const inflate = ({ id }) => ({ id, data: Buffer.alloc(8e6, id) });
     export const measure = ({ id, data }) => ({ id, size: data.length });`,
    {
      stages: [
        range(20),
        { name: "inflate", map: fn("inflate") },
        { name: "measure", map: fn("measure"), fuse: false },
        save(),
      ],
      spec: { scheduling: { bufferLimit: "1M" } },
    },
  );
  expect(ids(result.dir, "out")).toEqual(upTo(20));
  expect(result.status.buffer!.peakBytes).toBeLessThan(9.1e6);
  expect(result.stderr.match(/is larger than the space left by the bufferLimit/g)).toHaveLength(1);
});

test("twelve stateful stages finish on two CPUs", async () => {
  const adders = upTo(12).map((at) => ({
    name: `add-${at}`,
    map: fn("Add"),
    fuse: false,
    instances: { min: 1, max: 1 },
  }));
  const { dir } = await succeed(
    "export class Add { setup() { this.step = 1; } call({ id }) { return { id: id + this.step }; } }",
    { stages: [range(100), ...adders, save()] },
  );
  expect(ids(dir, "out")).toEqual(upTo(100).map((id) => id + 12));
});

const DEVICE = `export class Device {
  call(row, ctx) { return { ...row, [ctx.args.as]: process.env.CUDA_VISIBLE_DEVICES }; }
}`;
const onGpu = (name: string, gpu: number) => ({
  name,
  map: fn("Device", { with: { as: name } }),
  resources: { gpu },
});

test("two one-GPU stages on one GPU are refused, with the sums and a suggestion", async () => {
  const stages = [range(10), onGpu("a", 1), onGpu("b", 1), save()];
  const { code, stderr } = await runJob({ stages, files: { "stages.mjs": DEVICE }, args: ["--gpus", "1"] });
  expect(code).toBe(2);
  expect(stderr).toMatch(/2 GPUs[^]*gpu: 0\.5/);
});

test("instances share a device or span several, and each sees only its own", async () => {
  const { dir } = await succeed(DEVICE, {
    stages: [range(50), onGpu("a", 0.5), onGpu("b", 0.5), onGpu("c", 2), save()],
    args: ["--gpus", "3"],
    env: { CUDA_VISIBLE_DEVICES: "4,5,6" },
  });
  const seen = new Set(readJsonl(dir, "out").map(({ a, b, c }) => JSON.stringify([a, b, c])));
  expect(seen.size).toBe(1);
  const [a, b, c] = JSON.parse([...seen][0]) as string[];
  expect(a).toBe(b);
  expect([a, ...c.split(",")].sort()).toEqual(["4", "5", "6"]);
});

const FILTERED = `export const keep = ({ id }, ctx) => id % 1000 === ctx.args.remainder;
  export const measure = (batch) => ({ rows: [batch.numRows] });`;
const filtered = (remainder: number) => [
  range(1_100_000, 22),
  { name: "keep", filter: fn("keep", { with: { remainder } }) },
  { name: "measure", mapBatches: fn("measure", { batchSize: 256 }) },
  save(),
];

test("batches behind a filter that keeps one row in 1,000 are full, but for the last", async () => {
  const { dir } = await succeed(FILTERED, { stages: filtered(7) });
  const sizes = readJsonl<{ rows: number }>(dir, "out").map(({ rows }) => rows);
  expect(sizes.sort((a, b) => b - a)).toEqual([256, 256, 256, 256, 76]);
});

test("a filter that keeps nothing succeeds", async () => {
  const result = await succeed(FILTERED, { stages: filtered(-1) });
  expect(readJsonl(result.dir, "out")).toEqual([]);
  expect(stageOf(result, "measure").rowsIn).toBe(0);
  expect(JSON.parse(readFileSync(join(result.dir, "out/_SUCCESS"), "utf8")).version).toBe(1);
});

test("the slots end up at a stage that is twice as slow and takes 10 s to set up", async () => {
  const { dir } = await succeed(
    `export async function fast({ id }) { await sleep(50); return { id }; }
     export class Slow {
       async setup() { await sleep(10_000); }
       async call({ id }) { await sleep(100); return { id, pid: process.pid }; }
     }`,
    {
      stages: [
        range(500, 50),
        { name: "fast", map: fn("fast") },
        { name: "slow", map: fn("Slow"), fuse: false },
        save(),
      ],
      args: ["--cpus", "4"],
    },
  );
  expect(ids(dir, "out")).toEqual(upTo(500));
  expect(new Set(readJsonl(dir, "out").map(({ pid }) => pid)).size).toBeGreaterThanOrEqual(3);
});

const PADDED = `export const pad = ({ id }) => ({ id, data: Buffer.alloc(20_000) });
  export const fast = ({ id }) => ({ id });
  export async function slow({ id }) { await sleep(2); return { id }; }`;

test("one slow branch of a fan-out does not break the cap", async () => {
  const branch = (name: string) => [{ name: `to-${name}`, inputs: ["pad"], map: fn(name) }, save(name)];
  const { dir, status } = await succeed(PADDED, {
    stages: [range(1000, 4), { name: "pad", map: fn("pad") }, ...branch("fast"), ...branch("slow")],
    spec: { scheduling: { bufferLimit: "2Mi" } },
  });
  expect([ids(dir, "fast"), ids(dir, "slow")]).toEqual([upTo(1000), upTo(1000)]);
  expect(status.buffer!.peakBytes).toBeLessThanOrEqual(2 * MiB);
});

test("a limit on one branch stops that branch early, and does not cut the other", async () => {
  const result = await succeed(PADDED, {
    stages: [
      range(3000, 30),
      save("all"),
      { name: "slow", inputs: ["ids"], map: fn("slow") },
      { name: "first", limit: { rows: 10 } },
      save("some"),
    ],
  });
  expect(ids(result.dir, "all")).toEqual(upTo(3000));
  expect(new Set(ids(result.dir, "some")).size).toBe(10);
  expect(stageOf(result, "slow").rowsIn).toBeLessThan(1500);
});

test("a limit stops the reading of a source that would take for ever", async () => {
  const result = await succeed("", { stages: [range(1e12), { name: "first", limit: { rows: 5 } }, save()] });
  expect(ids(result.dir, "out")).toHaveLength(5);
});

test.each(["pessimistic", "staged", "static"] as const)(
  "the %s policy gives the same rows",
  async (policy) => {
    const { dir } = await succeed(PADDED, {
      stages: [
        range(300, 6),
        { name: "pad", map: fn("pad") },
        { name: "fast", map: fn("fast"), fuse: false },
        save(),
      ],
      spec: { scheduling: { policy, bufferLimit: "1Mi" } },
    });
    expect(ids(dir, "out")).toEqual(upTo(300));
  },
);
