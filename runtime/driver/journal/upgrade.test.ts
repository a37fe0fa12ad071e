import { describe, expect, test } from "vitest";
import { unpack } from "../../../test/compat/support/recording.ts";
import { tempDir, writeFiles } from "../../../test/support/jobs.ts";
import { planJob } from "../../plan/planner.ts";
import { applyRecord, createLedger, snapshotRecords } from "../../scheduler/index.ts";
import { readManifest } from "../../spec/load/manifest.ts";
import { jobSpecSchema } from "../../spec/schema/job.ts";
import { parseJob } from "../../spec/validate/validate.ts";
import { finalFiles } from "../commit/results.ts";
import { peekJournal, runOf } from "./entries.ts";
import { upgradePlan, upgradeRecord } from "./upgrade.ts";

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

describe("an older run that stopped during a compaction", () => {
  const stages = [
    { name: "in", read: { format: "range", count: 3 } },
    { name: "save", write: { format: "jsonl", path: "/out" } },
  ];
  const plan = planJob(jobSpecSchema.parse({ stages }), { baseDir: "/", bufferLimit: 2 ** 30 });
  const file = (url) => ({ url, rows: 1, bytes: 1, schema: [] });
  const groups = [["a", "b"], ["c"]].map((urls) => ({ files: urls.map(file), schema: [] }));
  const listings = [
    { kind: "listed", stage: 0, splits: [{ files: [] }, { files: [] }, { files: [] }], last: true },
    { kind: "listed", stage: 1, splits: groups.map((part) => ({ files: [], part })), last: true },
  ];
  const log = [
    ...["a", "b", "c"].flatMap((url, task) => [
      { kind: "created", stage: 0, inputs: [] },
      { kind: "ended", task, how: "whole", steps: [], files: [file(url)] },
    ]),
    { kind: "created", stage: 1, inputs: [] },
    { kind: "created", stage: 1, inputs: [] },
    { kind: "ended", task: 4, how: "whole", steps: [], files: [file("c2")] },
  ];
  const origins = (stage, split) => ({ [stage]: [[split, split]] });
  const sunk = ["a", "b", "c"].map((url, task) => ({ ...file(url), task, origins: origins("in", task) }));
  const snapshot = [
    { kind: "results", stage: 0, files: sunk, rejects: [] },
    {
      kind: "results",
      stage: 1,
      files: [{ ...file("c2"), task: 4, origins: origins("save", 1) }],
      rejects: [],
    },
    {
      kind: "totals",
      books: [{ endedTasks: 3 }, { nextSplit: 2, openTasks: 1, endedTasks: 1 }],
      nextTask: 5,
    },
    {
      kind: "live",
      task: {
        id: 3,
        stage: 1,
        split: 0,
        inputs: [],
        outputs: [],
        skipped: [],
        origins: origins("save", 0),
        holds: 0,
      },
    },
  ];

  function replay(records) {
    const ledger = createLedger(plan);
    for (const record of structuredClone(records)) applyRecord(ledger, upgradeRecord(plan, record));
    return ledger;
  }

  test.each([
    { from: "its log", records: () => log },
    { from: "its snapshot", records: () => snapshot },
    {
      from: "a new snapshot of that",
      records: () => [...snapshotRecords(replay([...listings, ...snapshot]))],
    },
  ])("finishes the open merge from $from, and each file keeps its lineage", ({ records }) => {
    const ledger = replay([...listings, ...records()]);
    expect([...ledger.tasks.values()]).toMatchObject([{ id: 3, state: "open", group: 0 }]);
    expect(ledger.stages[1].fileGroups).toEqual(groups);

    applyRecord(ledger, { kind: "ended", task: 3, state: "finished", steps: [], files: [file("ab")] });
    expect(finalFiles(ledger, plan.stages[0])).toEqual([
      { ...file("c2"), task: 4, group: 1, origins: { in: [[2, 2]] } },
      { ...file("ab"), task: 3, group: 0, origins: { in: [[0, 1]] } },
    ]);
  });
});

test("a task of version 2 keeps its ending, and the range that it does again", () => {
  const stages = [
    { name: "in", read: { format: "range", count: 3 } },
    { name: "save", write: { module: "save.ts" } },
  ];
  const plan = planJob(jobSpecSchema.parse({ stages }), { baseDir: "/", bufferLimit: 2 ** 30 });
  const rest = { id: 3, stage: 0, split: 0, inputs: [], outputs: [], skipped: [], origins: {}, holds: 1 };
  const range = { from: [1, 1], to: [2, 2], history: [], depth: 1 };
  expect(upgradeRecord(plan, { kind: "live", task: { ...rest, ended: "cut", window: range } })).toEqual({
    kind: "live",
    task: { ...rest, state: "cancelled", redoRange: range },
  });
});
