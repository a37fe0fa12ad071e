import { expect, test } from "vitest";
import { jobSpecSchema } from "../../spec/schema/job.ts";
import { GiB } from "../../support/units.ts";
import { explainJob } from "../planner.ts";
import { describePlan } from "./describe.ts";

/** The part of the text that lists the stages. */
function explain(...stages: object[]): string {
  const read = { name: "ids", read: { format: "range", count: 9 } };
  const spec = jobSpecSchema.parse({ stages: [read, { name: "keep", cache: { path: "cache" } }, ...stages] });
  const { plan, graph } = explainJob(spec, { baseDir: "/jobs", bufferLimit: GiB });
  return describePlan("job", plan, graph, []).split("\n\nScheduling")[0]!;
}

test("every dependency is shown with its kind", () => {
  const model = { name: "model", map: { module: "m.ts" }, resources: { gpu: 1 } };
  expect(explain(model, { name: "feed", serve: { epochs: 2 } })).toMatchInlineSnapshot(`
    "job: 5 stages in 4 physical stages

    1. ids+keep:fill (1 CPU)
         ids        read range of 9 rows
         keep:fill  write arrow to /jobs/cache/v2-… (overwrite)

    2. keep (1 CPU)
         <- keep:fill:rewrite (cache: the committed cache, once it has ended)
         keep       read arrow /jobs/cache/v2-…

    3. model (1 GPU, on instances)
         <- keep (forward: partitions, as they are made)
         model      map default in m.ts
         Not fused with its input, because a GPU, memory or a custom resource is held by one stage alone.

    4. feed (nothing, up to 1 instance)
         <- model (serve: partitions, an epoch at a time)
         feed       serve 2 epochs to 1 consumer
         Not fused with its input, because a serve hands out the rows of all tasks.

    Then keep:fill:rewrite (1 CPU)
         <- ids+keep:fill (compact: its files, once it has ended)
         keep:fill  merge small files and give all one schema, if needed"
  `);
});

test("a cache that the rows bypass is said to be idle", () => {
  expect(explain({ name: "save", write: { format: "jsonl", path: "out" } })).toMatchInlineSnapshot(`
    "job: 4 stages in 4 physical stages

    1. ids (1 CPU)
         ids        read range of 9 rows

    2. keep:fill (1 CPU)
         <- ids (forward: partitions, as they are made)
         keep:fill  write arrow to /jobs/cache/v2-… (overwrite)
         Not fused with its input, because its input branches.

    3. keep (1 CPU)
         <- keep:fill:rewrite (cache: the committed cache, once it has ended)
         keep       read arrow /jobs/cache/v2-…
         Idle in a job that fills the cache. In later jobs it replaces the stages above the cache.

    4. save (1 CPU)
         <- ids (forward: partitions, as they are made)
         save       write jsonl to /jobs/out (errorIfExists)
         Not fused with its input, because its input branches.

    Then keep:fill:rewrite (1 CPU)
         <- keep:fill (compact: its files, once it has ended)
         keep:fill  merge small files and give all one schema, if needed

    Then save:rewrite (1 CPU)
         <- save (compact: its files, once it has ended)
         save       merge small files and give all one schema, if needed"
  `);
});
