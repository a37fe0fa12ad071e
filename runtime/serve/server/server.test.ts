import { expect, onTestFinished, test } from "vitest";
import { tempDir } from "../../../test/support/jobs.ts";
import type { ServeStep } from "../../protocol/plan.ts";
import { saveFinalProgress } from "./final-progress.ts";
import { BatchServer } from "./server.ts";

test("a new server does not wait for a consumer that left the old one after it had begun", async () => {
  const scratchUrl = tempDir({});
  const serve = { consumers: 1, equal: false, epochs: 1 };
  const server = new BatchServer({
    step: { kind: "serve", name: "feed", serve, timeoutSeconds: 10 } as ServeStep,
    host: "127.0.0.1",
    scratchUrl,
    bufferLimit: 1000,
    partitionSize: 100,
    firstEpoch: 0,
    isRecovering: true,
    notice() {},
  });
  onTestFinished(() => server.end(undefined));
  await server.start();
  const endOfEpoch = server.serve({ task: 0, epoch: 0, oldestTask: 0, onAbsorbed() {}, onServed() {} });
  await saveFinalProgress(scratchUrl, {
    rank: 0,
    isStopped: false,
    place: { epoch: 1, rows: 0 },
    receipts: [],
  });
  await expect(endOfEpoch).resolves.toBeUndefined();
});
