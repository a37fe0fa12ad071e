import { expect, onTestFinished, test } from "vitest";
import { tempDir } from "../../../test/support/jobs.ts";
import type { ServeStep } from "../../protocol/plan.ts";
import { saveDeparture } from "./final-progress.ts";
import { Hub } from "./server.ts";

test("a new hub does not wait for a consumer that left the old one after it had begun", async () => {
  const scratchUrl = tempDir({});
  const serve = { consumers: 1, equal: false, epochs: 1 };
  const hub = new Hub({
    step: { kind: "serve", name: "feed", serve, timeoutSeconds: 10 } as ServeStep,
    host: "127.0.0.1",
    scratchUrl,
    bufferLimit: 1000,
    partitionSize: 100,
    firstEpoch: 0,
    isRecovering: true,
    notice() {},
  });
  onTestFinished(() => hub.end(undefined));
  await hub.start();
  const endOfEpoch = hub.serve({ task: 0, epoch: 0, oldestTask: 0, onAbsorbed() {}, onServed() {} });
  await saveDeparture(scratchUrl, { rank: 0, isStopped: false, place: { epoch: 1, rows: 0 }, receipts: [] });
  await expect(endOfEpoch).resolves.toBeUndefined();
});
