import { expect, test } from "vitest";
import { unpack } from "../../../test/compat/support/recording.ts";
import { tempDir, writeFiles } from "../../../test/support/jobs.ts";
import { planJob } from "../../plan/planner.ts";
import { readManifest } from "../../spec/load/manifest.ts";
import { parseJob } from "../../spec/validate/validate.ts";
import { peekJournal, runOf } from "./entries.ts";
import { upgradePlan } from "./upgrade.ts";

test.each([
  { job: "stages", kinds: ["cache", "compact", "forward"] },
  { job: "serve", kinds: ["serve"] },
])("the plan in the old journal of $job gets the edges and steps of a new one", async ({ job, kinds }) => {
  const dir = tempDir();
  writeFiles(dir, unpack(job, dir));
  const { plan } = runOf(await peekJournal(`${dir}/.headrace/${job}`))!;
  const { spec } = parseJob((await readManifest(`test/compat/jobs/${job}.yaml`)).source);
  const planned = planJob(spec, { baseDir: dir, bufferLimit: plan.bufferLimit, caches: plan.caches });

  expect(new Set(plan.edges.map(({ kind }) => kind))).toEqual(new Set(kinds));
  expect(plan.edges).toEqual(planned.edges);
  expect(plan.stages.map(({ steps }) => steps)).toEqual(planned.stages.map(({ steps }) => steps));
  expect(upgradePlan(plan)).toBe(plan);
});
