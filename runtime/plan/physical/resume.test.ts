import { expect, test } from "vitest";
import { jobSpecSchema } from "../../spec/schema/job.ts";
import { MiB } from "../../support/units.ts";
import { planJob } from "../planner.ts";
import { resumedPlan } from "./resume.ts";

/** A read, the maps `a` and `b`, and a write. */
function planOf(a: object, b: object = {}) {
  const stages = [
    { name: "r", read: { format: "range", count: 9 } },
    { name: "a", map: { module: "f.ts" }, ...a },
    { name: "b", map: { module: "f.ts" }, ...b },
    { name: "w", write: { format: "jsonl", path: "out" } },
  ];
  return planJob(jobSpecSchema.parse({ stages }), { baseDir: "/", bufferLimit: 64 * MiB });
}

test.each([
  { now: "fuses more", journalled: planOf({ fuse: false }), current: planOf({ retries: 3 }) },
  { now: "fuses less", journalled: planOf({}), current: planOf({ fuse: false, retries: 3 }) },
])(
  "a run keeps its stages and edges, with new settings, when the manifest $now",
  ({ journalled, current }) => {
    const { stages, edges, partitionSize } = resumedPlan(journalled, current)!;
    expect(stages.map(({ id, name }) => [id, name])).toEqual(
      journalled.stages.map(({ id, name }) => [id, name]),
    );
    expect(edges).toEqual(journalled.edges);
    expect(stages.flatMap(({ steps }) => steps).find(({ name }) => name === "a")?.retries).toBe(3);
    expect(partitionSize).toBe(16 * MiB);
  },
);

test.each([
  { resources: { cpu: 2 }, expected: { cpu: 2, gpu: 0, memory: 0 } },
  { resources: { memory: "1Mi" }, expected: { cpu: 1, gpu: 0, memory: MiB } },
  { resources: { gpu: 1 }, expected: { cpu: 0, gpu: 1, memory: 0 } },
])("a fused stage takes the slots of a step that now asks for $resources", ({ resources, expected }) => {
  const [fused] = resumedPlan(planOf({}), planOf({ resources }))!.stages;
  expect(fused).toMatchObject({ name: "r+a+b+w", resources: expected });
});

test.each([
  {
    when: "no step's slots suit the others",
    current: planOf({ resources: { cpu: 2 } }, { resources: { gpu: 1 } }),
  },
  { when: "fused steps name different pools", current: planOf({ pool: "x" }, { pool: "y" }) },
  { when: "its steps are connected differently", current: planOf({}, { inputs: ["r", "a"] }) },
])("there is no plan to resume with when $when", ({ current }) => {
  expect(resumedPlan(planOf({}), current)).toBeUndefined();
});
