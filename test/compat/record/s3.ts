import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { GetObjectCommand, ListObjectsV2Command } from "@aws-sdk/client-s3";
import { startS3 } from "../../support/storage/s3.ts";
import { COMPAT, type Files, pack } from "../support/recording.ts";
import { save, startRelease } from "./release.ts";
import { compact } from "./state.ts";

const Bucket = "fixture";
const UNTIL_HELD_MS = 15_000;

/** A bucket whose journal has every kind of segment: a snapshot, a second driver's seal, and its log. */
export async function s3(): Promise<void> {
  const server = await startS3();
  await server.createBucket(Bucket);
  Object.assign(process.env, server.env);
  const dir = join(COMPAT, "jobs/s3");
  async function runUntilHeld(HOLD: string) {
    const args = ["run", "job.yaml", "--cpus", "2", "--gpus", "1"];
    const { child, done } = startRelease(dir, args, { HOLD });
    await sleep(UNTIL_HELD_MS);
    child.kill("SIGINT");
    await done;
  }

  await runUntilHeld("40");
  await compact("s3://fixture/state/fixture/journal");
  await runUntilHeld("140");
  const files: Files = {};
  const { Contents = [] } = await server.client.send(new ListObjectsV2Command({ Bucket }));
  for (const { Key } of Contents) {
    const { Body } = await server.client.send(new GetObjectCommand({ Bucket, Key }));
    files[Key!] = await Body!.transformToByteArray();
  }
  await server.stop();
  save("s3", pack(files, dir));
}
