import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Consumer } from "../../runtime/index.ts";
import { readJsonl, startJob, writeFiles } from "../support/jobs.ts";
import { INPUTS, restore, unpack } from "./support/recording.ts";
import {
  callsOf,
  idsBelow,
  leftovers,
  lineageOf,
  readSinks,
  type Row,
  start,
  succeeded,
} from "./support/results.ts";

const ascending = (a: number, b: number) => a - b;

test.each(["a log", "a snapshot"])("every kind of stage and sink resumes from %s", async (journal) => {
  const dir = restore("stages");
  if (journal === "a snapshot") {
    rmSync(join(dir, ".headrace/stages/journal"), { recursive: true });
    writeFiles(dir, unpack("stages-compacted", dir));
  }
  const { status } = await succeeded(start(dir, "stages"));
  expect(status.lineage!.epoch).toBe(2);

  const { parquet, csv, jsonl, arrow, stamps, binary } = readSinks(dir);
  expect(parquet).toEqual(
    idsBelow(60, 11, 21, 42, 46)
      .filter((id) => id % 5 !== 4)
      .flatMap((id) =>
        ([7, 43, 57].includes(id) ? [0] : [0, 1]).map((copy) => ({
          id,
          text: `row ${id}`,
          half: id % 2,
          copy,
          scaled: id * 10,
        })),
      ),
  );
  const squares = idsBelow(60, 5, 45, 58).map((id) => ({ id, square: id * id }));
  expect(csv).toEqual(
    squares.filter(({ id }) => id !== 13 && id !== 42).map((row) => ({ ...row, negated: 0 - row.id })),
  );
  expect(jsonl).toHaveLength(55);
  expect(jsonl).toEqual(squares.filter(({ id }) => jsonl!.some((row) => row.id === id)));
  expect(binary).toEqual(idsBelow(60).map((id) => ({ id, text: `row ${id}` })));

  // Each branch has the same random values for a row.
  const stored = readJsonl<Row>(dir, "store").sort((a, b) => a.id - b.id);
  expect(stored).toEqual(idsBelow(60).map((id) => ({ id, draw: expect.any(Number) })));
  expect(Object.values(readSinks(dir, "cache"))).toEqual([stored]);
  expect(arrow).toEqual(stored.map((row) => ({ ...row, stamp: expect.any(String) })));
  expect(stamps).toEqual(arrow);

  const letters = readJsonl<{ stage: string; source: string; row: number }>(dir, "rejected");
  expect(
    letters.map(({ stage, source, row }) => `${stage} ${source.replace(INPUTS, "")} ${row}`).sort(),
  ).toEqual([
    "lines /lines/20.jsonl 2",
    "lines /lines/40.jsonl 7",
    "python ids 13",
    "python ids 42",
    "scale /lines/0.jsonl 12",
    "scale /lines/0.jsonl 12",
    "scale /lines/40.jsonl 3",
    "scale /lines/40.jsonl 3",
    "square ids 45",
    "square ids 5",
    "square ids 58",
    "twice /lines/0.jsonl 8",
    "twice /lines/40.jsonl 18",
    "twice /lines/40.jsonl 4",
  ]);
  const skipped = status.stages!.flatMap(({ name, skippedRows }) =>
    skippedRows ? [[name, skippedRows]] : [],
  );
  expect(Object.fromEntries(skipped)).toEqual({ lines: 2, twice: 3, scale: 4, square: 3, python: 2 });

  // The release had finished the first two splits of each source.
  for (const tag of ["twice", "scale", "square", "python", "seeded", "stamp", "store", "fused"]) {
    expect(callsOf(dir, tag), tag).toContain(56);
    expect(Math.min(...callsOf(dir, tag)), tag).toBeGreaterThanOrEqual(40);
  }
  expect(leftovers(dir)).toEqual([]);
  const files = await lineageOf(dir, "sinks/parquet");
  expect(files.reduce((total, { rows }) => total + rows, 0)).toBe(parquet!.length);
});

test.each(["kept", "lost"])("every format of source resumes with its partitions %s", async (partitions) => {
  const dir = restore("sources", (path) => partitions === "lost" && path.includes("/partitions/"));
  const { status } = await succeeded(start(dir, "sources"));
  expect(status.lineage!.epoch).toBe(2);
  expect(status.stages!.some(({ tasks }) => tasks.replayed > 0)).toBe(partitions === "lost");
  const formats = ["arrow", "binary", "csv", "files", "json", "jsonl", "parquet", "text"];
  expect(readSinks(dir).all).toEqual(idsBelow(20).flatMap((id) => formats.map((from) => ({ id, from }))));
  expect(leftovers(dir)).toEqual([]);
});

test("a run is refused once its code has changed, and can keep its rows", async () => {
  const dir = restore("sources");
  appendFileSync(join(dir, "stages.mjs"), "\n// fixed\n");
  expect((await start(dir, "sources").done).stderr).toContain("since then: stages.mjs has changed. Undo");
  await succeeded(startJob({ dir, manifest: "sources.yaml", args: ["--on-change", "keep"] }));
  expect(readSinks(dir).all).toHaveLength(160);
  expect(Math.min(...callsOf(dir, "parquet"))).toBeGreaterThanOrEqual(10);
});

test("a job that serves goes on in its epoch, and then serves the next", async () => {
  const dir = restore("serve");
  const job = start(dir, "serve");
  const consumer = new Consumer({ endpoint: join(dir, ".headrace/serve/serve.json"), timeoutSeconds: 120 });
  onTestFinished(() => {
    consumer.close();
    job.kill();
  });
  const read = async () => {
    const epochs: number[][] = [];
    for await (const batches of consumer.epochs()) {
      const ids: number[] = [];
      for await (const batch of batches) ids.push(...Array.from(batch.getChild("id")!, Number));
      epochs.push(ids.sort(ascending));
    }
    return epochs;
  };
  const [[rest, second, ...more]] = await Promise.all([read(), succeeded(job)]);
  const had = JSON.parse(readFileSync(join(dir, "consumer/had.json"), "utf8")) as number[];
  // A consumer that restarts with the job may get again the rows of partitions that it had not finished.
  expect([...new Set([...had, ...rest!])].sort(ascending)).toEqual(idsBelow(60));
  expect(new Set(rest).size).toBe(rest!.length);
  expect(rest!.length).toBeLessThanOrEqual(20);
  expect([second, more]).toEqual([idsBelow(60), []]);
});
