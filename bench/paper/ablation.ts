// A skewed, expanding load under each policy and several partition sizes: node bench/paper/ablation.ts [PLOT.svg]
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import type { PolicyName } from "../../runtime/protocol/plan.ts";
import { type Bar, barChart } from "./bar-chart.ts";
import { measure, sleeper } from "./harness.ts";
import { framesIn } from "./sleepers.ts";

const [VIDEOS, BATCH, CPUS, GPUS] = [48, 32, 8, 2];
const SECONDS = { decode: 0.005, transform: 0.32, infer: 0.1 };
const frames = [...Array(VIDEOS).keys()].reduce((total, id) => total + framesIn(id), 0);
const bound = Math.max(
  (frames * (SECONDS.decode + SECONDS.transform / BATCH)) / CPUS,
  (frames * SECONDS.infer) / BATCH / GPUS,
);

async function run(
  label: string,
  policy: PolicyName,
  partitionSize: string,
  bufferLimit = "96Mi",
): Promise<Bar> {
  const { seconds, rowsWritten, snapshot } = await measure({
    slots: { cpu: CPUS, gpu: GPUS },
    scheduling: { policy, bufferLimit, partitionSize },
    stages: [
      { name: "videos", read: { format: "range", count: VIDEOS, splits: VIDEOS } },
      { name: "decode", flatMap: sleeper("decode", { seconds: SECONDS.decode, bytes: 30_000 }) },
      { name: "transform", mapBatches: sleeper("wait", { seconds: SECONDS.transform }, BATCH), fuse: false },
      {
        name: "infer",
        mapBatches: sleeper("infer", { seconds: SECONDS.infer }, BATCH),
        resources: { gpu: 1 },
      },
    ],
  });
  assert.equal(rowsWritten, frames);
  const peak = Math.round(snapshot.buffer.peakBytes / 2 ** 20);
  console.log(`| ${label} | ${seconds.toFixed(1)} s | ${(seconds / bound).toFixed(2)}× | ${peak} MiB |`);
  return { label, value: seconds, emphasised: policy === "optimistic" };
}

console.log(`${frames} frames; no schedule can take less than ${bound.toFixed(1)} s`);
const policies: Bar[] = [];
const sizes: Bar[] = [];
for (const policy of ["optimistic", "pessimistic", "static", "staged"] as const)
  policies.push(await run(policy, policy, "4Mi"));
for (const size of ["256Ki", "1Mi", "16Mi"])
  sizes.push(await run(`partitionSize: ${size}`, "optimistic", size));
const groups = { "Policy, at a partitionSize of 4Mi": policies, "Partition size, under optimistic": sizes };
if (process.argv[2]) writeFileSync(process.argv[2], barChart(groups, { value: bound, label: "lower bound" }));
