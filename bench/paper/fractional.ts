// The paper's fractional parallelism experiment: node bench/paper/fractional.ts
import assert from "node:assert/strict";
import { measure, sleeper } from "./harness.ts";

const OPTIMUM_SECONDS = 24;

for (const policy of ["optimistic", "static"] as const) {
  const { seconds, rowsWritten } = await measure({
    slots: { cpu: 8 },
    scheduling: { policy },
    stages: [
      { name: "ids", read: { format: "range", count: 64, splits: 64 } },
      { name: "first", map: sleeper("wait", { seconds: 1 }) },
      { name: "second", map: sleeper("wait", { seconds: 2 }), fuse: false },
    ],
  });
  assert.equal(rowsWritten, 64);
  console.log(`${policy}: ${seconds.toFixed(2)} s, ${(seconds / OPTIMUM_SECONDS).toFixed(3)}x the optimum`);
}
