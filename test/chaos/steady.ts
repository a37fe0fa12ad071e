import assert from "node:assert/strict";
import { readJsonl, runJob } from "../support/jobs.ts";
import { jobOf } from "./chaos.ts";
import type { Pipeline } from "./pipeline.ts";

const OUTPUTS = ["sums", "labels", "rejected"];
const module = "steady.mjs";
const fn = (name: string) => ({ module, export: name });

/**
 * Expansion, a filter whose small outputs are coalesced into batches, a fan-out, bad rows and two sinks. Its functions
 * repeat themselves, so it is checked against a clean run, which this makes.
 */
export async function steadyPipeline(ids: number): Promise<Pipeline> {
  const stages: Pipeline["stages"] = [
    { name: "ids", read: { format: "range", count: ids, splits: Math.ceil(ids / 25) } },
    { name: "expand", flatMap: fn("expand") },
    { name: "keep", filter: fn("keep") },
    { name: "checksum", mapBatches: { ...fn("Checksum"), batchSize: 32 }, resources: { gpu: 1 } },
    { name: "sums", write: { format: "jsonl", path: "sums" } },
    {
      name: "label",
      inputs: ["expand"],
      map: fn("label"),
      onError: { action: "skip", deadLetter: "rejected" },
    },
    { name: "labels", write: { format: "jsonl", path: "labels" } },
  ];
  const clean = await runJob(jobOf({ module, stages }, "s3"));
  assert.equal(clean.code, 0, clean.stderr);
  const expected = linesIn(clean.dir);
  assert(
    expected.every((lines) => lines.length > 0),
    "The clean run left an output empty",
  );
  return {
    name: "steady",
    module,
    stages,
    mayDiverge: false,
    check({ dir }) {
      assert.deepEqual(linesIn(dir), expected);
      return expected.flat().length;
    },
  };
}

/** What a plain listing of each output shows. A dead letter's error names the folder that the job ran in. */
function linesIn(dir: string): string[][] {
  return OUTPUTS.map((output) =>
    readJsonl(dir, output)
      .map((row) => JSON.stringify(row).replaceAll(dir, ""))
      .sort(),
  );
}
