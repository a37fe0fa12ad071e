import { expect, test } from "vitest";
import type { JobSpecInput } from "../../../runtime/spec/schema/job.ts";
import { readJsonl, runJob } from "../../support/jobs.ts";

type Stage = Omit<JobSpecInput["stages"][number], "name">;

const code = `
import { setImmediate } from "node:timers/promises";
const faults = {
  throws(id) { throw new Error("bad " + id); },
  exits() { process.exit(0); },
  killed() { process.kill(process.pid, "SIGKILL"); for (;;); },
  spins() { for (;;); },
};
const check = (id, { bad, fault }) => bad.includes(id) && faults[fault](id);

export const row = (row, { args }) => (check(row.id, args), row);
export async function later(row, { args }) { await setImmediate(); check(row.id, args); return row; }
export function* twice(row, { args }) { yield row; check(row.id, args); yield row; }
export class Batch {
  call(batch, { args }) {
    for (const id of batch.getChild("id")) check(Number(id), args);
    return batch;
  }
}`;

const fn = (name: string, fault: string, bad: number[]) => ({
  module: "stages.ts",
  export: name,
  with: { fault, bad },
});
const onError = { action: "skip", deadLetter: "rejected" } as const;

async function run(count: number, ...stages: Stage[]) {
  const result = await runJob({
    files: { "stages.ts": code },
    args: ["--cpus", "1"],
    stages: [
      { name: "ids", read: { format: "range", count, splits: 1 } },
      ...stages.map((stage, at) => ({ name: at === stages.length - 1 ? "check" : "before", ...stage })),
      { name: "save", write: { format: "jsonl", path: "out" } },
    ],
  });
  const ids = readJsonl<{ id: number }>(result.dir, "out").map(({ id }) => id);
  const letters = readJsonl<{ row: number; error: string }>(result.dir, "rejected");
  return { ...result, ids: ids.sort((a, b) => a - b), letters: letters.sort((a, b) => a.row - b.row) };
}

const allBut = (count: number, bad: number[]) => [...Array(count).keys()].filter((id) => !bad.includes(id));

test("three bad rows among 10,000 in batches of 256 give three dead letters", async () => {
  const bad = [17, 5000, 5001];
  const { ids, letters, status, stderr } = await run(10_000, {
    mapBatches: { ...fn("Batch", "throws", bad), batchSize: 256 },
    onError,
  });
  expect(ids, stderr).toEqual(allBut(10_000, bad));
  expect(letters).toMatchObject(
    bad.map((row) => ({ stage: "check", source: "ids", row, error: `bad ${row} (at stages.ts:4)` })),
  );
  expect(status.stages?.[1]).toMatchObject({ rowsIn: 10_000, rowsOut: 9997, skippedRows: 3 });
});

test.each<[string, Stage[], number[], RegExp]>([
  ["exits", [{ map: fn("row", "exits", [3, 1500]) }], [3, 1500], /exited with code 0/],
  [
    "is killed in a batch",
    [{ mapBatches: { ...fn("Batch", "killed", [700]), batchSize: 256 } }],
    [700],
    /SIGKILL/,
  ],
  ["spins", [{ map: fn("row", "spins", [9]), timeoutSeconds: 1 }], [9], /timed out after 1 s/],
  [
    "spins in a batch",
    [{ mapBatches: { ...fn("Batch", "spins", [300]), batchSize: 256 }, timeoutSeconds: 1 }],
    [300],
    /timed out/,
  ],
  ["spins after an await", [{ map: fn("later", "spins", [9]), timeoutSeconds: 1 }], [9], /timed out/],
  [
    "exits among concurrent calls of two steps",
    [
      { map: fn("later", "exits", []), concurrency: 8, onError },
      { map: fn("later", "exits", [1000]), concurrency: 8 },
    ],
    [1000],
    /exited/,
  ],
])("only the row is skipped whose worker %s", async (_, stages, bad, error) => {
  const { ids, letters, stderr } = await run(2000, ...stages.map((stage) => ({ ...stage, onError })));
  expect(ids, stderr).toEqual(allBut(2000, bad));
  expect(letters).toMatchObject(
    bad.map((row) => ({ stage: "check", row, error: expect.stringMatching(error) })),
  );
});

test("a generator that exits keeps what it had given", async () => {
  const { ids, letters, stderr } = await run(3, { flatMap: fn("twice", "exits", [1]), onError });
  expect(ids, stderr).toEqual([0, 0, 1, 2, 2]);
  expect(letters).toMatchObject([{ row: 1 }]);
});

test("without onError, a row that ends its worker fails the job by name", async () => {
  const { code: exit, stderr } = await run(100, { map: fn("row", "exits", [42]) });
  expect(exit).toBe(1);
  expect(stderr).toMatch(/Stage "check" failed on row 42 of ids: .*exited with code 0/);
});

test("past maxRows the job fails and says so", async () => {
  const {
    code: exit,
    stderr,
    ids,
  } = await run(100, {
    map: fn("row", "throws", [1, 2, 3]),
    onError: { ...onError, maxRows: 2 },
  });
  expect([exit, ids]).toEqual([1, []]);
  expect(stderr).toContain("onError.maxRows of 2");
});

test("a broken line late in a split file is skipped under its own line number", async () => {
  const lines = Array.from({ length: 3000 }, (_, at) => (at === 2499 ? "{oops" : `{"line":${at + 1}}`));
  const { dir, stderr } = await runJob({
    files: { "in.jsonl": lines.join("\n") },
    stages: [
      { name: "lines", read: { format: "jsonl", path: "in.jsonl", splits: 3 }, onError },
      { name: "save", write: { format: "jsonl", path: "out" } },
    ],
  });
  expect(readJsonl(dir, "out"), stderr).toHaveLength(2999);
  expect(readJsonl(dir, "rejected")).toMatchObject([{ source: `${dir}/in.jsonl`, row: 2500, data: "{oops" }]);
});
