import { expect, onTestFinished, test } from "vitest";
import { startJob, waitFor, writeFiles } from "../../support/jobs.ts";

test("progress counts the rows of a task that is still running", async () => {
  const job = startJob({
    stages: [
      { name: "ids", read: { format: "range", count: 100, splits: 1 } },
      { name: "model", mapBatches: { module: "model.mjs", batchSize: 100 }, resources: { gpu: 1 } },
      { name: "save", write: { format: "jsonl", path: "out" } },
    ],
    files: {
      "model.mjs": `import { existsSync } from "node:fs";
        import { setTimeout as sleep } from "node:timers/promises";
        export default async function* (batch) {
          yield batch.slice(0, 90);
          while (!existsSync(import.meta.dirname + "/gate")) await sleep(50);
          yield batch.slice(90);
        }`,
    },
    args: ["--gpus", "1"],
  });
  onTestFinished(() => job.kill());
  const percents = () => [...job.stderr().matchAll(/: (\d+)%/g)].map((match) => Number(match[1]));
  // The source alone is a third, and the model's 90 rows nearly another.
  await waitFor(() => percents().some((percent) => percent > 60));
  writeFiles(job.dir, { gate: "" });
  expect((await job.done).code).toBe(0);
});
