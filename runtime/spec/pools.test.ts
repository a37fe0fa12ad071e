import { expect, test } from "vitest";
import { GiB } from "../support/units.ts";
import { clusterPools } from "./pools.ts";
import { parseQuantity } from "./quantity.ts";
import { jobSpecSchema } from "./schema/job.ts";

const source = { name: "in", read: { format: "range", count: 1 } };

test.each([
  ["2", 2],
  ["500m", 0.5],
  ["1.5G", 1.5e9],
  ["128Mi", 2 ** 27],
  ["1e3", 1000],
  ["1k", 1000],
  ["1GB", NaN],
  ["-1", NaN],
  ["", NaN],
])("the quantity %j is %d", (text, amount) => {
  expect(parseQuantity(text)).toBe(amount);
});

test("a pool's requests are its slots, unless slots say otherwise", () => {
  const executors = [
    { name: "a", resources: { cpu: "500m", memory: "1Gi", gpu: 2, "example.com/fpga": 1 } },
    { name: "b", replicas: { min: 3 }, slots: { cpu: 16 } },
  ];
  expect(clusterPools(jobSpecSchema.parse({ stages: [source], executors }))).toMatchObject([
    {
      min: 0,
      max: 1,
      slots: { cpu: 1, gpu: 2, memory: GiB, custom: { "example.com/fpga": 1 } },
      requests: { "nvidia.com/gpu": "2" },
    },
    { min: 3, max: 3, slots: { cpu: 16, gpu: 0 }, requests: { cpu: "1" } },
  ]);
});

test("without executors, pools are derived from the stages", () => {
  const model = (name: string, more = {}) => ({
    name,
    map: { module: "f.ts" },
    resources: { gpu: 1 },
    ...more,
  });
  const stages = [source, model("a"), model("b"), model("c", { pool: "large" })];
  const pools = clusterPools(jobSpecSchema.parse({ stages }));
  expect(pools.map(({ name, max, slots }) => [name, max, slots.gpu])).toEqual([
    ["cpu", 8, 0],
    ["gpu", 2, 1],
    ["large", 1, 1],
  ]);
});
