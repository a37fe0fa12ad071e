import * as fc from "fast-check";
import { expect, test } from "vitest";
import { planJob } from "../../plan/planner.ts";
import { redonePlan } from "../../plan/versions/redo.ts";
import type { LedgerRecord } from "../../protocol/journal.ts";
import type { Plan } from "../../protocol/plan.ts";
import { jobSpecSchema } from "../../spec/schema/job.ts";
import { applyRecord } from "./apply.ts";
import { carryOver } from "./carry-over.ts";
import { createLedger, type Ledger, listingRecords, snapshotRecords } from "./ledger.ts";
import { beginRevision } from "./revisions.ts";

const ROWS = 2;
const SPLITS = [...Array(6).keys()].map((part) => ({ files: [], part }));

/** The stages are r, a, c:fill, c and w, in that order. */
function planOf(fillFirst: boolean): Plan {
  const stages = [
    { name: "r", read: { format: "range", count: 9 } },
    { name: "a", map: { module: "f.ts" } },
    { name: "c", cache: { path: "c" } },
    { name: "w", write: { format: "jsonl", path: "out" } },
  ].map((stage) => ({ ...stage, fuse: false }));
  const caches = { c: { folder: "/c/1", complete: false, fillFirst } };
  return planJob(jobSpecSchema.parse({ stages }), { baseDir: "/", bufferLimit: 1000, caches });
}

function started(plan: Plan): Ledger {
  const ledger = createLedger(plan);
  applyRecord(ledger, { kind: "listed", stage: 0, splits: SPLITS, last: true });
  return ledger;
}

function published(task: number): LedgerRecord {
  return { kind: "published", task, ref: { location: "", rows: ROWS, bytes: 1, digest: "", rowsDigest: "" } };
}

function ended(task: number, hasFile = false): LedgerRecord {
  const files = hasFile ? [{ url: `${task}`, rows: ROWS, bytes: 1, schema: [] }] : [];
  return { kind: "ended", task, state: "finished", steps: [], files };
}

/** Each record that a scheduler could make next, with its stage. A task takes one row. */
function nextRecords({ tasks, stages, consumers }: Ledger): [number, LedgerRecord][] {
  const records: [number, LedgerRecord][] = [];
  if (stages[0]!.nextSplit < SPLITS.length) records.push([0, { kind: "created", stage: 0, inputs: [] }]);
  for (const { id, stage, state, outputs } of tasks.values()) {
    const isSink = consumers[stage]!.length === 0;
    if (state === "open")
      records.push([stage, isSink || outputs.length > 0 ? ended(id, isSink) : published(id)]);
    for (const [edge, consumer] of consumers[stage]!.entries()) {
      const from = outputs[0]?.taken[edge] ?? ROWS;
      const inputs = [{ task: id, index: 0, from, to: from + 1 }];
      if (from < ROWS) records.push([consumer, { kind: "created", stage: consumer, inputs }]);
    }
  }
  return records;
}

function stored(ledger: Ledger): unknown {
  return JSON.parse(JSON.stringify([...listingRecords(ledger), ...snapshotRecords(ledger)]));
}

test("what is carried over is the ledger of a run in which the restarted stages never ran", async () => {
  const { plan, kept } = redonePlan(planOf(false), planOf(true), new Set(["w"]));
  expect([...kept]).toEqual(["r", "a", "c:fill", "c:fill:rewrite"]);
  const property = fc.property(fc.array(fc.nat(), { maxLength: 120, size: "max" }), (picks) => {
    const [old, expected] = [started(planOf(false)), started(plan)];
    for (const pick of picks) {
      const records = nextRecords(old);
      if (records.length === 0) break;
      const [stage, record] = records[pick % records.length]!;
      if (kept.has(old.plan.stages[stage]!.name)) applyRecord(expected, structuredClone(record));
      applyRecord(old, record);
      expected.nextTask = old.nextTask;
    }
    expect(stored(carryOver(old, plan, kept))).toEqual(stored(expected));
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test.each([
  { what: "had finished", before: [published(0), ended(0)], after: [], r: [[0, 0]] },
  { what: "had made no output", before: [], after: [published(0)], r: [[1, 1]] },
  { what: "had made some", before: [published(0)], after: [], r: [[0, 1]] },
  {
    what: "is replayed",
    before: [published(0), ended(0)],
    after: [{ kind: "revised", task: 0 }],
    r: [[0, 1]],
  },
])("a file descends from the revisions $r of a task that $what", ({ before, after, r }) => {
  const ledger = started(planOf(false));
  const reading = (stage: number, task: number) => ({
    kind: "created",
    stage,
    inputs: [{ task, index: 0, from: 0, to: 1 }],
  });
  const apply = (records: object[]) =>
    records.forEach((record) => applyRecord(ledger, record as LedgerRecord));
  apply([{ kind: "created", stage: 0, inputs: [] }, ...before]);
  beginRevision(ledger);
  apply([...after, reading(1, 0), published(1), reading(4, 1), ended(2, true)]);
  expect(ledger.stages[4]!.files[0]!.revisions).toEqual({ r, a: [[1, 1]], w: [[1, 1]] });
});
