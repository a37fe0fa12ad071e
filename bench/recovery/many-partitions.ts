// The real driver's heap and status over 100,000 partitions: node --expose-gc bench/recovery/many-partitions.ts
import { setTimeout as sleep } from "node:timers/promises";
import { driverStatus } from "../../runtime/driver/report/status.ts";
import { measure, sleeper } from "../paper/harness.ts";

const MARKS = [10_000, 50_000, 100_000];
let largestStatus = 0;

// No two rows fit in a partition.
await measure({
  slots: { cpu: 2 },
  scheduling: { partitionSize: "4Ki", bufferLimit: "8Mi" },
  stages: [
    { name: "ids", read: { format: "range", count: 1050, splits: 1050 } },
    { name: "load", flatMap: sleeper("load", { seconds: 0, rows: 100, bytes: 2500 }) },
    { name: "drop", mapBatches: sleeper("infer", { seconds: 0 }, 100), fuse: false },
  ],
  async meanwhile(driver) {
    while (MARKS.length > 0 && driver.snapshot().phase !== "Failed") {
      await sleep(250);
      const { snapshot, lineage } = await driver.committed();
      largestStatus = Math.max(largestStatus, JSON.stringify(driverStatus(snapshot, lineage)).length);
      const partitions = snapshot.stages[0]!.steps.at(-1)!.rowsOut;
      if (partitions < MARKS[0]!) continue;
      MARKS.shift();
      gc!();
      console.log(
        `${partitions} partitions: ${(process.memoryUsage().heapUsed / 2 ** 20).toFixed(1)} MiB of heap`,
      );
    }
  },
});
console.log(`the largest status had ${largestStatus} bytes`);
