import { expect, test } from "vitest";
import { manifestOf } from "../../../test/support/jobs.ts";
import type { JobSpecInput } from "../../spec/schema/job.ts";
import { parseJob, validateJob } from "../../spec/validate/validate.ts";
import { planJob } from "../planner.ts";

type Stages = JobSpecInput["stages"];

const read = { name: "docs", read: { format: "jsonl", path: "/in" } } as const;
const named = (name: string, pathColumn: string) => ({ name, read: { ...read.read, pathColumn } });
const save = { name: "save", write: { format: "jsonl", path: "/out", mode: "incremental" } } as const;
const saving = (more: object) => ({ ...save, write: { ...save.write, ...more } });
const batches = (mapBatches: object) => ({ name: "work", mapBatches });

function stepsOf(stages: Stages) {
  const plan = planJob(parseJob(manifestOf({ stages })).spec, { baseDir: "/", bufferLimit: 2 ** 30 });
  return plan.stages.flatMap(({ steps }) => steps);
}

test.each<[string, Stages, string, boolean]>([
  ["by default", [read, save], "path", true],
  ["a pathColumn", [named("docs", "file"), save], "file", true],
  ["two pathColumns", [named("a", "x"), named("b", "y"), { ...save, inputs: ["a", "b"] }], "path", true],
  ["a sourceColumn", [named("docs", "file"), saving({ sourceColumn: "doc" })], "doc", true],
  ["a user's batches", [read, batches({ module: "f.ts" }), save], "path", false],
  ["batches of one row", [read, batches({ module: "f.ts", batchSize: 1 }), save], "path", true],
  ["a built-in's batches", [read, batches({ use: "select", with: { columns: ["a"] } }), save], "path", true],
])("the source column, and whether origins can fill it: %s", (_, stages, sourceColumn, isExact) => {
  const write = stepsOf(stages).find(({ kind }) => kind === "write");
  expect(write).toMatchObject({ write: { sourceColumn }, incremental: { isExact } });
});

test("a cache above an incremental sink is left out, and one under another source stays", () => {
  const cache = (name: string) => ({ name, cache: { path: `/${name}` } });
  const steps = stepsOf([read, cache("dropped"), save, { ...read, name: "other" }, cache("kept")]);
  expect([...new Set(steps.map(({ name }) => name))]).toEqual(["docs", "save", "other", "kept:fill", "kept"]);
});

test.each<[Stages, RegExp]>([
  [[{ name: "ids", read: { format: "range", count: 1 } }, save], /\]\.read reads no files/],
  [[{ name: "ids", read: { module: "f.ts" } }, save], /\]\.read reads no files/],
  [[read, { name: "some", limit: { rows: 1 } }, save], /\]\.limit would leave out rows/],
  [[read, save, { name: "feed", inputs: ["docs"], serve: {} }], /\]\.serve would get only the new/],
  [[read, save, { name: "keep", inputs: ["docs"], cache: { path: "/c" } }], /\]\.cache would get only/],
  [
    [read, save, { ...saving({ path: "/all", mode: "overwrite" }), name: "all", inputs: ["docs"] }],
    /\]\.write would get only/,
  ],
  [[read, saving({ format: "binary" })], /mode is incremental, which does not apply to binary/],
  [[read, { name: "save", write: { module: "f.ts", mode: "incremental" } }], /does not apply to a module/],
  [[read, saving({ mode: "append", onDelete: "remove" })], /onDelete goes with "mode: incremental"/],
  [[read, saving({ mode: "overwritePartitions" })], /partitionBy is missing/],
])("a job that could not be right is refused (%#)", (stages, expected) => {
  const { errors } = validateJob(manifestOf({ stages }));
  expect(errors.map(({ field, message }) => `${field} ${message}`)).toEqual([
    expect.stringMatching(expected),
  ]);
});
