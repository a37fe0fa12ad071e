// What a driver that is killed at 90% does again: node bench/recovery/driver-kill.ts
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { readJsonl, runJob, startJob, waitFor } from "../../test/support/jobs.ts";

const [ROWS, SPLITS, SLOTS] = [8000, 400, 8];

const job = startJob({
  args: ["--cpus", `${SLOTS}`],
  stages: [
    { name: "ids", read: { format: "range", count: ROWS, splits: SPLITS } },
    { name: "work", map: { module: "work.mjs" } },
    { name: "save", write: { format: "jsonl", path: "out" } },
  ],
  files: {
    calls: "",
    "work.mjs": `import { appendFileSync } from "node:fs";
      export default async function (row) {
        await new Promise((resolve) => setTimeout(resolve, 20));
        appendFileSync(import.meta.dirname + "/calls", ".");
        return row;
      }`,
  },
});
const calls = () => statSync(join(job.dir, "calls")).size;
await waitFor(() => calls() >= 0.9 * ROWS);
job.kill();
await job.done;
assert.equal((await runJob({ dir: job.dir, args: ["--cpus", `${SLOTS}`] })).code, 0);

const ids = readJsonl<{ id: number }>(job.dir, "out").map(({ id }) => id);
assert.deepEqual([ids.length, new Set(ids).size], [ROWS, ROWS]);
console.log(
  `${calls() - ROWS} of ${ROWS} rows were computed twice; ${(SLOTS * ROWS) / SPLITS} are in flight at a time`,
);
