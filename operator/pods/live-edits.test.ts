import { expect, test } from "vitest";
import { jobResource } from "../../test/support/operator.ts";
import { startingSpec } from "./live-edits.ts";

const [numbers, save] = jobResource().spec.stages;
const jobWith = (settings: object) =>
  jobResource({ stages: [numbers!, { name: "work", map: { module: "w.ts" }, ...settings }, save!] });
const started = jobWith({}).spec;

test("a driver starts with the live settings, but for a dead-letter folder that the last one refused", () => {
  const job = jobWith({ retries: 3, onError: { action: "skip", deadLetter: "s3://bucket/bad" } });
  expect(startingSpec(job, started).stages).toEqual(job.spec.stages);
  const { retries, onError } = startingSpec({ ...job, status: { editError: "why" } }, started).stages[1]!;
  expect([retries, onError]).toEqual([3, { action: "skip", maxRows: 100_000 }]);
});

test("a driver starts without an invalid edit", () => {
  expect(startingSpec(jobWith({ instances: { min: 2, max: 1 } }), started)).toEqual(started);
});
