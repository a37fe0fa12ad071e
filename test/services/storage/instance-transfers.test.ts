import { ListObjectsV2Command } from "@aws-sdk/client-s3";
import { expect, onTestFinished, test } from "vitest";
import { planOf, rangeStep, sliceOf, transformStep } from "../../support/execution/attempts.ts";
import { ScriptedDriver } from "../../support/execution/scripted-driver.ts";
import { waitFor, writeFiles } from "../../support/jobs.ts";
import { startS3 } from "../../support/storage/s3.ts";

const code = `
import { existsSync } from "node:fs";
export function blocking(batch) {
  while (Number(batch.getChild("id").get(0)) === 1 && !existsSync(import.meta.dirname + "/go"));
  return batch;
}`;

test("an instance uploads to S3 while its call blocks the thread, and verifies what it reads", async () => {
  const s3 = await startS3();
  onTestFinished(() => s3.stop());
  const blocking = transformStep({ kind: "mapBatches", name: "blocking", batchSize: 1 });
  const plan = planOf({ steps: [rangeStep, blocking] }, { steps: [blocking] });
  const driver = await ScriptedDriver.start({ plan, code, env: s3.env, scratchUrl: `${s3.bucket}/scratch` });
  onTestFinished(() => driver.stop());
  await driver.next("hello");
  for (const stage of [0, 1]) driver.send({ kind: "startInstance", instance: `i${stage}`, stage, gpus: [] });
  await Promise.all([driver.next("instanceReady"), driver.next("instanceReady")]);

  driver.start(2, { instance: "i0", cut: { bytes: 1e6, alignRows: 1, rows: 1 } });
  const list = new ListObjectsV2Command({ Bucket: s3.bucket.slice("s3://".length) });
  await waitFor(async () => (await s3.client.send(list)).KeyCount === 1);
  writeFiles(driver.context.codeDir, { go: "" });
  await driver.next("finished");

  const inputs = [await driver.next("published"), await driver.next("published")].map(({ partition }) =>
    sliceOf(partition),
  );
  driver.start(0, { stage: 1, instance: "i1", split: undefined, inputs });
  expect(await driver.next("finished", "failed")).toMatchObject({ usage: { steps: [{ rowsOut: 2 }] } });
  const gone = { ...inputs[1]!, location: `${s3.bucket}/gone` };
  driver.start(0, { stage: 1, instance: "i1", split: undefined, inputs: [inputs[0]!, gone] });
  expect(await driver.next("failed")).toMatchObject({ failure: { type: "inputLost", inputs: [1] } });
  const counted = () => driver.messages.flatMap((each) => (each.kind === "heartbeat" ? each.storage : []));
  await waitFor(() => counted().some(({ operation, bytes }) => operation === "write" && bytes > 0));
});
