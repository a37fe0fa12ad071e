import { expect, test } from "vitest";
import type { CacheChoices, Plan } from "../../protocol/plan.ts";
import { jobSpecSchema } from "../../spec/schema/job.ts";
import { MiB } from "../../support/units.ts";
import { logicalGraph } from "../logical/build.ts";
import { resumedPlan } from "../physical/resume.ts";
import { planJob } from "../planner.ts";
import { redonePlan, redoScope } from "./redo.ts";

const read = (name: string) => ({ name, read: { format: "range", count: 9 } });
const map = (name: string, more = {}) => ({ name, map: { module: "f.ts" }, ...more });
const cache = (name: string) => ({ name, cache: { path: name } });
const write = (name: string, more = {}) => ({ name, write: { format: "jsonl", path: name }, ...more });

/** Goes through the steps of a driver: the caches' choices, the plan for them, and what is kept of the earlier one. */
function redo(stages: object[], changed: string, edited = stages) {
  const plan = (some: object[], caches: CacheChoices) =>
    planJob(jobSpecSchema.parse({ stages: some }), { baseDir: "/", bufferLimit: 64 * MiB, caches });
  const spec = jobSpecSchema.parse({ stages: edited });
  const { restarted, replayed } = redoScope(logicalGraph(spec.stages, { baseDir: "/" }), new Set([changed]));
  const choices = (choose: (name: string) => object) =>
    Object.fromEntries(
      spec.stages.flatMap((stage) =>
        stage.cache
          ? [[stage.name, { folder: `/${stage.name}/old`, complete: false, ...choose(stage.name) }]]
          : [],
      ),
    );
  const current = plan(
    edited,
    choices((name) => (restarted.has(name) ? { folder: `/${name}/new` } : { fillFirst: replayed.has(name) })),
  );
  const journalled = plan(
    stages,
    choices(() => ({})),
  );
  return { ...redonePlan(journalled, current, new Set([changed])), current };
}

function edgesOf({ stages, edges }: Plan): string[] {
  return edges.map(({ from, to, kind }) => `${stages[from]!.name} -${kind}-> ${stages[to]!.name}`);
}

const CHAIN = [read("r"), map("a"), cache("c"), map("b"), cache("d"), map("e"), write("w")];

test.each([
  { stages: CHAIN, changed: "a", kept: [] },
  { stages: CHAIN, changed: "b", kept: ["r+a", "c:fill", "c:fill:rewrite"] },
  {
    stages: CHAIN,
    changed: "w",
    kept: ["r+a", "c:fill", "c", "b", "d:fill", "c:fill:rewrite", "d:fill:rewrite"],
  },
  { stages: [read("r"), map("a"), map("b"), write("w")], changed: "b", kept: [] },
  {
    stages: [read("r"), write("v"), read("s"), map("a"), write("w")],
    changed: "a",
    kept: ["r+v", "v:rewrite"],
  },
  // The source is read again for "b", so all that it feeds starts again.
  {
    stages: [read("r"), map("a"), cache("c"), map("b", { inputs: ["r"] }), write("w")],
    changed: "b",
    kept: [],
  },
])("a redo of $changed keeps $kept", ({ stages, changed, kept }) => {
  const redone = redo(stages, changed);
  expect(redone.kept).toEqual(new Set(kept));
  // The next driver plans as this one did, and must arrive at the journalled plan.
  expect(resumedPlan(redone.plan, redone.current)).toEqual(redone.plan);
});

test("the stages above a cache stay fused as they were, and those below read it once it is full", () => {
  const stages = [read("r"), map("a"), cache("c"), write("w")];
  expect(edgesOf(redo(stages, "b", stages.toSpliced(3, 0, map("b"))).plan)).toEqual([
    "r+a -forward-> c:fill",
    "c:fill -compact-> c:fill:rewrite",
    "c:fill:rewrite -cache-> c+b+w",
    "c+b+w -compact-> w:rewrite",
  ]);
});

test("a source that was shuffled for a trainer goes on in the same order", () => {
  const serve = { name: "s", serve: { shuffle: { seed: 7 } } };
  const { plan, current } = redo([read("r"), cache("c"), map("b"), serve], "b");
  expect(plan.stages[0]).toMatchObject({ name: "r", splitSeed: 7 });
  expect(resumedPlan(plan, current)!.stages[0]!.splitSeed).toBe(7);
});
