import assert from "node:assert/strict";
import { seeded } from "../simulator/clock.ts";
import { readJsonl } from "../support/jobs.ts";
import type { Pipeline } from "./pipeline.ts";

const module = "erratic.mjs";
const fn = (name: string) => ({ module, export: name });
const onError = { action: "skip", deadLetter: "rejected" } as const;

interface Row {
  id: number;
  /** The call of `invent` that made the row. Its parts from `parts` on are spare, and `sample` may drop them. */
  call: string;
  part: number;
  parts: number;
  uuid: string;
  /** The calls of `reorder` and `score`, each as `ID/ROWS`, where spare rows do not count. */
  batch: string;
  scored?: string;
}

export interface Outputs {
  scores: Row[];
  labels: Row[];
  rejected: { stage: string; data: string }[];
}

/** Functions that reorder, sample, invent ids and fail at random. The seed decides only which stages are fused. */
export function erraticPipeline(ids: number, seed: number): Pipeline {
  const random = seeded(~seed);
  const fuse = () => random() < 0.65;
  return {
    name: "erratic",
    module,
    stages: [
      { name: "ids", read: { ...fn("ids"), with: { count: ids } } },
      { name: "invent", flatMap: fn("invent"), onError, fuse: fuse() },
      { name: "reorder", mapBatches: { ...fn("reorder"), batchSize: 48 }, fuse: fuse() },
      { name: "sample", filter: fn("sample"), fuse: fuse() },
      { name: "score", mapBatches: { ...fn("Score"), batchSize: 32 }, resources: { gpu: 1 } },
      { name: "scores", write: { format: "jsonl", path: "scores" } },
      { name: "label", inputs: ["sample"], map: fn("label"), onError },
      { name: "labels", write: { format: "jsonl", path: "labels" }, fuse: fuse() },
    ],
    mayDiverge: true,
    check: ({ dir }) =>
      checkOutputs(ids, {
        scores: readJsonl(dir, "scores"),
        labels: readJsonl(dir, "labels"),
        rejected: readJsonl(dir, "rejected"),
      }),
  };
}

export function checkOutputs(ids: number, { scores, labels, rejected }: Outputs): number {
  const skippedBy = (name: string) =>
    rejected.filter(({ stage }) => stage === name).map(({ data }) => JSON.parse(data) as Row);
  const calls = [...Map.groupBy(scores, ({ call }) => call).values()];
  assertSame(
    "Each id has one call's rows or one dead letter",
    [...calls.map(([row]) => row!), ...skippedBy("invent")].map(({ id }) => String(id)),
    Array.from({ length: ids }, (_, id) => String(id)),
  );
  for (const rows of calls) {
    const { id, parts } = rows[0]!;
    const spares = new Set(rows.map(({ part }) => part).filter((part) => part >= parts));
    assertSame(
      `The call for id ${id} has each part once`,
      rows.map(({ part }) => String(part)),
      [...Array(parts).keys(), ...spares].map(String),
    );
  }
  for (const column of ["batch", "scored"] as const)
    for (const [mark, rows] of Map.groupBy(scores, (row) => row[column]!)) {
      const count = rows.filter(({ part, parts }) => part < parts).length;
      assert.equal(count, Number(mark.split("/")[1]), `The batch ${mark} in "${column}" has ${count} rows`);
    }
  const keyOf = ({ id, call, part, parts, uuid, batch }: Row) =>
    [id, call, part, parts, uuid, batch].join(" ");
  assertSame(
    "Both branches have the same rows",
    [...labels, ...skippedBy("label")].map(keyOf),
    scores.map(keyOf),
  );
  return scores.length + labels.length + rejected.length;
}

/** In any order. The error lists the first keys that differ. */
function assertSame(rule: string, found: string[], expected: string[]): void {
  const surplus = new Map<string, number>();
  for (const key of found) surplus.set(key, (surplus.get(key) ?? 0) + 1);
  for (const key of expected) surplus.set(key, (surplus.get(key) ?? 0) - 1);
  const wrong = [...surplus].filter(([, count]) => count !== 0);
  const lines = wrong
    .slice(0, 10)
    .map(([key, count]) => `${key}: ${Math.abs(count)} too ${count > 0 ? "many" : "few"}`);
  assert(wrong.length === 0, [`${rule}, but for ${wrong.length}:`, ...lines].join("\n"));
}
