import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { runJob, startJob, tempDir } from "../../support/jobs.ts";
import { type FaultProxy, startFaultProxy } from "../../support/storage/fault-proxy.ts";
import { appendingJob, expectRecovery, killAt, RECOVERIES } from "../../support/storage/killed-commits.ts";
import { type S3Server, startS3 } from "../../support/storage/s3.ts";

// The driver is killed at one step of its commit after another, and the ways to recover take turns.

const TIMEOUT_MS = 900_000;
const recoveryAt = (step: number) => RECOVERIES[step % RECOVERIES.length]!;

let s3: S3Server;
let proxy: FaultProxy;

beforeAll(async () => {
  s3 = await startS3("minio");
  proxy = await startFaultProxy(s3.endpoint);
  for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
});
afterAll(async () => {
  await proxy.stop();
  await s3.stop();
});

test(
  "in a folder, a kill at any step leaves each row once, and no temporary file",
  { timeout: TIMEOUT_MS },
  async () => {
    let step = 0;
    for (; ; step++) {
      const root = tempDir();
      const job = await appendingJob(root);
      const { code } = await runJob({ ...job, env: { ...job.env, ...killAt("/rejected/[^/]+$", step) } });
      if (code === 0) break;
      expect(code).toBeNull();
      await expectRecovery(root, job, recoveryAt(step));
    }
    expect(step).toBeGreaterThan(14);
  },
);

test("in S3, a kill at any request leaves each row once", { timeout: TIMEOUT_MS }, async () => {
  let step = 0;
  for (; ; step++) {
    const root = `${s3.bucket}/${step}`;
    const job = await appendingJob(root);
    const running = startJob({ ...job, env: { ...job.env, AWS_ENDPOINT_URL: proxy.endpoint } });
    let [left, isCounting] = [step, false];
    proxy.setFault(({ method, path }) => {
      isCounting ||= path.includes(".lock");
      if (!isCounting || ["GET", "HEAD"].includes(method) || path.includes("/_claim") || left-- > 0)
        return false;
      running.kill();
      return { kind: "reset" };
    });
    const { code } = await running.done;
    proxy.setFault();
    if (code === 0) break;
    expect(code).toBeNull();
    await expectRecovery(root, job, recoveryAt(step));
  }
  expect(step).toBeGreaterThan(14);
});
