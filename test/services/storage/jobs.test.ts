import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { storageFor } from "../../../runtime/storage/registry.ts";
import { readAll } from "../../support/data/formats.ts";
import { runJob, tempDir } from "../../support/jobs.ts";
import {
  type FaultRule,
  firstTimes,
  type ProxiedRequest,
  shareOf,
  SLOW_DOWN,
  startFaultProxy,
} from "../../support/storage/fault-proxy.ts";
import { type S3Server, startS3 } from "../../support/storage/s3.ts";
import { listAll } from "../../support/storage/storage-suite.ts";

const FILES = 4;
const ROWS = 2000;
const OUTAGE_MS = 20_000;
const input = Array.from({ length: ROWS }, (_, id) => ({ id, text: `row ${id} `.repeat(20) }));
const expected = input.map(({ id, text }) => ({ id, length: text.length }));
let s3: S3Server;

beforeAll(async () => {
  s3 = await startS3();
  for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
  for (let file = 0; file < FILES; file++) {
    const lines = input.filter(({ id }) => id % FILES === file).map((row) => `${JSON.stringify(row)}\n`);
    await storageFor(s3.bucket).write(`${s3.bucket}/input/${file}.jsonl`, Buffer.from(lines.join("")));
  }
});
afterAll(() => s3.stop());

/** A job whose input, partitions, journal and output all pass through a proxy of its own. */
async function proxiedJob(env: Record<string, string> = {}) {
  const proxy = await startFaultProxy(s3.endpoint);
  const root = `${s3.bucket}/${randomUUID()}`;
  const dir = tempDir({ "measure.ts": "export default ({ id, text }) => ({ id, length: text.length });" });
  const run = () =>
    runJob({
      dir,
      env: { ...s3.env, AWS_ENDPOINT_URL: proxy.endpoint, ...env },
      spec: { storage: { url: `${root}/scratch` }, scheduling: { partitionSize: "64Ki" } },
      stages: [
        { name: "input", read: { format: "jsonl", path: `${s3.bucket}/input`, splits: FILES } },
        { name: "measure", map: { module: "measure.ts" }, fuse: false },
        { name: "save", write: { format: "jsonl", path: `${root}/output` } },
      ],
    });
  const rows = async () => {
    const files = (await listAll(`${root}/output`)).filter(({ url }) => !url.includes("/_"));
    const texts = await Promise.all(files.map(({ url }) => storageFor(url).read(url)));
    const lines = Buffer.concat(texts).toString().split("\n").filter(Boolean);
    return lines.map((line) => JSON.parse(line) as { id: number }).sort((a, b) => a.id - b.id);
  };
  return { proxy, run, rows, injected: () => proxy.requests.filter(({ fault }) => fault).length };
}

const isDownload = (folder: string) => (request: ProxiedRequest) =>
  request.range !== undefined && request.path.includes(`/${folder}/`);

/** Two downloads of input files, and two of partitions. */
function onDownloads(kind: "stall" | "cut"): FaultRule {
  const rules = ["input", "scratch"].map((folder) => firstTimes(2, { kind }, isDownload(folder)));
  return (request) => rules.map((rule) => rule(request)).find(Boolean);
}

/** Drops every request from the first download of a partition on. */
function outage(): FaultRule {
  let endsAt: number | undefined;
  return (request) => {
    if (isDownload("scratch")(request)) endsAt ??= Date.now() + OUTAGE_MS;
    return Date.now() < (endsAt ?? 0) && { kind: "reset" };
  };
}

test.concurrent.for([
  { fault: "a 20 s outage", rule: outage },
  { fault: "30% SlowDown", rule: () => shareOf(0.3, SLOW_DOWN) },
  { fault: "stalled bodies", rule: () => onDownloads("stall"), env: { HEADRACE_S3_STALL_SECONDS: "2" } },
  { fault: "downloads cut half-way", rule: () => onDownloads("cut") },
  { fault: "lost replies", rule: () => shareOf(0.2, { kind: "loseReply" }) },
])("a job ends with the right rows despite $fault", async ({ rule, env }, { expect, onTestFinished }) => {
  const { proxy, run, rows, injected } = await proxiedJob(env);
  onTestFinished(() => proxy.stop());
  proxy.setFault(rule());
  const { code, stderr } = await run();
  expect(code, stderr).toBe(0);
  expect(injected()).toBeGreaterThanOrEqual(4);
  expect(await rows()).toEqual(expected);
});

test.for([
  { when: "it claims its sink", folder: "_writers", drivers: 1 },
  { when: "it stages a file", folder: "_staging", drivers: 2 },
])(
  "a job fails clearly if the store is full when $when, and goes on once there is room",
  async ({ folder, drivers }) => {
    const { proxy, run, rows } = await proxiedJob();
    onTestFinished(() => proxy.stop());
    let full = false;
    proxy.setFault(({ method, path }) => {
      full ||= method === "PUT" && path.includes(`/output/${folder}`);
      return full && method === "PUT" && { kind: "error", status: 507, code: "XMinioStorageFull" };
    });
    const failed = await run();
    expect(failed.code, failed.stderr).toBe(1);
    expect(failed.status.conditions).toContainEqual(
      expect.objectContaining({ reason: "DiskFull", message: expect.stringContaining("Free some space") }),
    );
    expect(await rows()).toEqual([]);

    proxy.setFault();
    const resumed = await run();
    expect(resumed.code, resumed.stderr).toBe(0);
    expect(resumed.status.lineage?.epoch).toBe(drivers);
    expect(await rows()).toEqual(expected);
  },
);

test("wrong keys end a job at once, and stay out of its output", async () => {
  const { proxy, run } = await proxiedJob({ AWS_SECRET_ACCESS_KEY: "not-the-right-one" });
  onTestFinished(() => proxy.stop());
  const { code, stdout, stderr } = await run();
  expect(code).not.toBe(0);
  expect(stdout + stderr).toContain("Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  expect(stdout + stderr).not.toMatch(new RegExp(`not-the-right-one|${s3.env.AWS_ACCESS_KEY_ID}`));
  expect(proxy.requests.length).toBeLessThan(8);
});

test("an incremental job goes by ETags, with its input and its sink in a bucket", async () => {
  const root = `${s3.bucket}/${randomUUID()}`;
  const storage = storageFor(root);
  const put = (name: number, text: string) => storage.write(`${root}/in/${name}.txt`, Buffer.from(text));
  const run = () =>
    runJob({
      env: s3.env,
      stages: [
        { name: "docs", read: { format: "text", path: `${root}/in`, splits: 1 } },
        {
          name: "save",
          write: { format: "parquet", path: `${root}/out`, mode: "incremental", onDelete: "remove" },
        },
      ],
    });
  for (let name = 0; name < 10; name++) await put(name, String(name));
  await run();
  await Promise.all([put(0, "0"), put(1, "changed"), put(10, "new"), storage.remove([`${root}/in/2.txt`])]);
  const { status, stderr } = await run();
  expect(status.inputs, stderr).toEqual({ new: 1, changed: 1, removed: 1, unchanged: 8 });
  const { rows } = await readAll({ format: "parquet", path: `${root}/out` });
  expect(
    rows
      .map(({ text }) => text as string)
      .sort()
      .join(" "),
  ).toBe("0 3 4 5 6 7 8 9 changed new");
  expect(await listAll(`${root}/out`)).toHaveLength(4);
});
