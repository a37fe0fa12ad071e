import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { GetObjectCommand, ListObjectsV2Command, PutObjectCommand } from "@aws-sdk/client-s3";
import { expect, onTestFinished, test } from "vitest";
import { ROOT, runJob } from "../support/jobs.ts";
import { startS3 } from "../support/s3.ts";

const Bucket = "fixture";
const goodIds = [...Array(200).keys()].filter((id) => id % 50 !== 7);

test.each([
  { fixture: "journal-v1", partitions: "kept" },
  { fixture: "journal-v1", partitions: "lost" },
])("the run in $fixture resumes with its partitions $partitions", async ({ fixture, partitions }) => {
  const s3 = await startS3();
  onTestFinished(() => s3.stop());
  await s3.createBucket(Bucket);
  const folder = join(ROOT, "test/fixtures", fixture);
  for (const entry of readdirSync(join(folder, "bucket"), { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (!entry.isFile() || (partitions === "lost" && path.endsWith(".arrow"))) continue;
    await s3.client.send(
      new PutObjectCommand({ Bucket, Key: relative(join(folder, "bucket"), path), Body: readFileSync(path) }),
    );
  }

  const args = ["--gpus", "1", "--state-dir", "s3://fixture/state"];
  const { code, stderr, status } = await runJob({ manifest: join(folder, "job.yaml"), args, env: s3.env });
  expect(code, stderr).toBe(0);
  expect(status.lineage!.epoch).toBe(3);
  expect(status.stages![0].tasks.replayed > 0).toBe(partitions === "lost");

  const rowsUnder = async (Prefix: string) => {
    const { Contents = [] } = await s3.client.send(new ListObjectsV2Command({ Bucket, Prefix }));
    const texts = Contents.filter(({ Key }) => Key!.endsWith(".jsonl")).map(async ({ Key }) =>
      (await s3.client.send(new GetObjectCommand({ Bucket, Key }))).Body!.transformToString(),
    );
    return (await Promise.all(texts))
      .flatMap((text) => text.trim().split("\n"))
      .map((line) => JSON.parse(line));
  };
  const rows = (await rowsUnder("rows/")).sort((a, b) => a.id - b.id || a.part - b.part);
  expect(rows).toEqual(goodIds.flatMap((id) => [0, 1].map((part) => ({ id, part }))));
  expect((await rowsUnder("rejected/")).map(({ row }) => row)).toEqual([7, 57, 107, 157]);
});
