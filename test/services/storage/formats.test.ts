import { randomBytes } from "node:crypto";
import { CreateMultipartUploadCommand, ListMultipartUploadsCommand } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from "vitest";
import { readSplit, sourceOf } from "../../../runtime/connectors/read.ts";
import { commitSink, sinkOf } from "../../../runtime/connectors/write.ts";
import { rowsToTable } from "../../../runtime/data/convert/rows.ts";
import { storageFor } from "../../../runtime/storage/registry.ts";
import { forEachConcurrently } from "../../../runtime/support/async.ts";
import {
  namesIn,
  readAll,
  readStep,
  splitsOf,
  stage,
  writeAll,
  writeStep,
} from "../../support/data/formats.ts";
import { commitSuite } from "../../support/storage/commit-suite.ts";
import { replaceSuite } from "../../support/storage/replace-suite.ts";
import { type FaultProxy, firstTimes, startFaultProxy } from "../../support/storage/fault-proxy.ts";
import { type S3Server, startS3 } from "../../support/storage/s3.ts";

let s3: S3Server;
let proxy: FaultProxy;

beforeAll(async () => {
  s3 = await startS3("minio");
  proxy = await startFaultProxy(s3.endpoint);
  for (const [name, value] of Object.entries({ ...s3.env, AWS_ENDPOINT_URL: proxy.endpoint }))
    vi.stubEnv(name, value);
});
beforeEach(() => proxy.setFault());
afterAll(async () => {
  await proxy.stop();
  await s3.stop();
});

const put = (url: string, content: string) => storageFor(url).write(url, Buffer.from(content));

test("small objects: work starts after one page, with one GET each and many in flight", async () => {
  const path = `${s3.bucket}/small`;
  await forEachConcurrently(Array(1100).keys(), 16, (id) => put(`${path}/${id} é+%.txt`, String(id)));
  const step = readStep({ format: "binary", path: `${path}/*.TXT` });
  proxy.setFault();
  const pages = sourceOf(step.read).list(step, { codeDir: "/", slots: 1, partitionSize: 2 ** 27, known: [] });
  const [split] = (await pages.next()).value!;
  expect(proxy.requests.filter((request) => request.path.includes("list-type"))).not.toHaveLength(0);
  expect(split.files.length).toBeLessThan(1000);
  await pages.return(undefined);

  proxy.setFault();
  const { rows } = await readAll(step.read);
  expect(rows.filter((row) => row.path === `${path}/${String(row.bytes)} é+%.txt`)).toHaveLength(1100);
  expect(proxy.requests.length).toBeLessThanOrEqual(1100 + 3);

  proxy.setFault(() => ({ kind: "silence" }));
  const stop = new AbortController();
  const first = readSplit(step, split, { codeDir: "/", signal: stop.signal }).next();
  await vi.waitUntil(() => proxy.requests.length >= 32, { timeout: 60_000 });
  stop.abort();
  await expect(first).rejects.toThrow(/abort/i);
});

test.each(["parquet", "arrow", "jsonl", "csv"] as const)(
  "%s is written in parts and read by range, through cut downloads",
  async (format) => {
    const path = `${s3.bucket}/large/${format}`;
    const rows = Array.from({ length: 2000 }, (_, id) => ({
      id: BigInt(id),
      key: "a/b c%",
      text: `t${randomBytes(6000).toString("base64")}`,
    }));
    await writeAll({ format, path, partitionBy: ["key"] }, [[rows]]);
    expect(await namesIn(path)).toEqual(["_SUCCESS", `key=a%2Fb%20c%25/part-run1-00000.${format}`]);
    proxy.setFault(firstTimes(3, { kind: "cut" }, ({ range }) => range !== undefined));
    const back = await readAll({ format, path, splits: 3 });
    expect(proxy.requests.filter(({ fault }) => fault)).toHaveLength(3);
    expect(back.rows).toEqual(rows.map((row) => ({ ...row, id: Number(row.id) })));
  },
);

test("a file that changes after it was listed fails its task", async () => {
  const step = readStep({ format: "jsonl", path: `${s3.bucket}/changes.jsonl` });
  await put(`${s3.bucket}/changes.jsonl`, '{"a":1}');
  const [split] = await splitsOf(step);
  await put(`${s3.bucket}/changes.jsonl`, '{"a":2}');
  await expect(readSplit(step, split!, { codeDir: "/" }).next()).rejects.toMatchObject({
    reason: "InputChanged",
  });
});

test("an overwrite that stops at any request is finished by the next try", async () => {
  let allowed = 0;
  for (let stopped = true; stopped; allowed++) {
    const path = `${s3.bucket}/commit/${allowed}`;
    await put(`${path}/old.jsonl`, '{"id":0}');
    const step = writeStep({ format: "jsonl", path, mode: "overwrite" });
    const files = [...(await stage(step, [[{ id: 1 }]], 1)), ...(await stage(step, [[{ id: 2 }]], 2))];
    const commit = { write: step.write, run: "run1", job: "job", files, schema: undefined };
    let left = allowed;
    proxy.setFault(
      ({ method }) =>
        !["GET", "HEAD"].includes(method) &&
        left-- <= 0 && { kind: "error", status: 403, code: "AccessDenied" },
    );
    stopped = await commitSink(commit).then(
      () => false,
      () => true,
    );
    proxy.setFault();
    await commitSink(commit);
    expect(await namesIn(path)).toEqual(["_SUCCESS", "part-run1-00000.jsonl", "part-run1-00001.jsonl"]);
    expect((await readAll({ format: "jsonl", path })).rows).toEqual([{ id: 1 }, { id: 2 }]);
  }
  expect(allowed).toBeGreaterThan(6);
});

test("the commit removes the unfinished upload of an attempt that died", async () => {
  const path = `${s3.bucket}/abandoned`;
  const step = writeStep({ format: "jsonl", path });
  const uploads = async () =>
    (await s3.client.send(new ListMultipartUploadsCommand({ Bucket: s3.bucket.slice(5) }))).Uploads ?? [];
  const dead = await sinkOf(step.write).write(step, { run: "run1", attempt: "dead", task: 0, codeDir: "/" });
  const table = rowsToTable([{ text: "x".repeat(2 ** 22) }], { stage: "sink" });
  while ((await uploads()).length === 0) await dead.write(table);
  await commitSink({
    write: step.write,
    run: "run1",
    job: "job",
    files: await stage(step, [[{ id: 1 }]]),
    schema: undefined,
  });
  expect([await uploads(), await namesIn(path)]).toEqual([[], ["_SUCCESS", "part-run1-00000.jsonl"]]);
  await dead.abort();
});

describe("jobs that share a folder", () =>
  commitSuite(() => `${s3.bucket}/${randomBytes(8).toString("hex")}`));

describe.each(["incremental", "overwritePartitions"] as const)("the commit in mode %s", (mode) =>
  replaceSuite(() => `${s3.bucket}/${randomBytes(8).toString("hex")}`, mode, { hasTwoJobs: false }),
);

test("the unfinished uploads of chosen objects are removed, and no others", async () => {
  const Bucket = s3.bucket.slice(5);
  for (const Key of ["letters/a-run1.jsonl", "letters/a-run2.jsonl", "letters/deep/a-run1.jsonl"])
    await s3.client.send(new CreateMultipartUploadCommand({ Bucket, Key }));
  const folder = `${s3.bucket}/letters`;
  await storageFor(folder).removeUnfinished(folder, (name) => name.includes("run1"));
  const { Uploads = [] } = await s3.client.send(new ListMultipartUploadsCommand({ Bucket }));
  expect(Uploads.map(({ Key }) => Key!).sort()).toEqual([
    "letters/a-run2.jsonl",
    "letters/deep/a-run1.jsonl",
  ]);
});
