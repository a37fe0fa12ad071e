// The paper's memory experiment at 1/50 scale: node bench/paper/memory.ts [POLICY] [CAP_MB...]
import assert from "node:assert/strict";
import type { PolicyName } from "../../runtime/protocol/plan.ts";
import { measure, sleeper } from "./harness.ts";

const OPTIMUM_SECONDS = 150;
const [policy = "optimistic", ...caps] = process.argv.slice(2);

for (const megabytes of caps.length > 0 ? caps : ["40", "120", "160", "320"]) {
  const { seconds, rowsWritten, snapshot } = await measure({
    slots: { cpu: 8, gpu: 4 },
    scheduling: { policy: policy as PolicyName, bufferLimit: `${megabytes}M` },
    stages: [
      { name: "ids", read: { format: "range", count: 160, splits: 160 } },
      { name: "load", flatMap: sleeper("load", { seconds: 5, rows: 500, bytes: 20_000 }) },
      { name: "transform", mapBatches: sleeper("wait", { seconds: 0.5 }, 100), fuse: false },
      { name: "infer", mapBatches: sleeper("infer", { seconds: 0.5 }, 100), resources: { gpu: 1 } },
    ],
  });
  assert.equal(rowsWritten, 160 * 500);
  const peak = (snapshot.buffer.peakBytes / 1e6).toFixed(1);
  console.log(
    `${policy}, cap ${megabytes} MB: ${seconds.toFixed(1)} s, ${(seconds / OPTIMUM_SECONDS).toFixed(3)}x the optimum, peak ${peak} MB`,
  );
}
