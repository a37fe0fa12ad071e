import type { Table } from "apache-arrow";
import { describe, expect, test } from "vitest";
import {
  ids,
  inputOf,
  runAttempt,
  sliceOf,
  type TestStep,
} from "../../../test/support/execution/attempts.ts";
import type { EngineContext } from "../../protocol/stage-function.ts";
import type { CrashedCall } from "../../protocol/work.ts";

type Id = { id: number };

const skip = { maxRows: 100 };
const run = (rows: number, ...steps: TestStep[]) => runAttempt(steps, { inputs: [inputOf(ids(rows))] });
const idsOf = (table: Table) => [...table.getChild("id")!] as number[];
const without = (rows: number, bad: number[]) => ids(rows).filter(({ id }) => !bad.includes(id as number));

function refuse(bad: number[], seen: number[]): void {
  const found = seen.find((id) => bad.includes(id));
  if (found !== undefined) throw new Error(`bad ${found}`);
}

describe("an error", () => {
  test("names the source row after a filter, an expansion and a partition", async () => {
    const { partitions } = await run(
      100,
      { kind: "filter", call: ({ id }: Id) => id % 3 === 0 },
      { kind: "flatMap", call: (row: Id) => [row, row] },
    );
    const call = (row: Id) => (refuse([42], [row.id]), row);
    const inputs = [{ ...sliceOf(partitions[0]!), from: 5 }];
    const { error } = await runAttempt([{ kind: "map", call }], { inputs });
    expect(error).toMatch('Stage "map" failed on row 42 of in.jsonl: bad 42');
  });

  test("in a batch names the row, or else the batch", async () => {
    const one = await run(100, {
      kind: "mapBatches",
      batchSize: 32,
      call: (t: Table) => (refuse([45], idsOf(t)), t),
    });
    expect(one.error).toMatch("failed on row 45 of in.jsonl: bad 45");
    const all = await run(100, {
      kind: "mapBatches",
      batchSize: 32,
      call: (t: Table) => (refuse([32], [t.numRows]), t),
    });
    expect(all.error).toMatch("failed on a batch of 32 rows, from row 0 of in.jsonl: bad 32");
  });

  test("says so when a batch function has blurred the row", async () => {
    const { error } = await run(
      20,
      { kind: "mapBatches", batchSize: 10, call: (table: Table) => ({ id: idsOf(table).slice(5) }) },
      { kind: "map", call: (row: Id) => (refuse([17], [row.id]), row) },
    );
    expect(error).toMatch("a row from the batch that starts at row 10 of in.jsonl");
  });

  test.each([
    [[{ id: 1 }], "row 0 of in.jsonl: A mapBatches function gives an Arrow table or { column: values }"],
    [{ id: 1 }, 'row 0 of in.jsonl: column "id" is 1'],
  ])("in the shape of the batch %j says what to give", async (batch, message) => {
    const { error } = await run(1, { kind: "mapBatches", call: () => batch });
    expect(error).toMatch(message);
  });

  test("in a value names the column and the row", async () => {
    const call = ({ id }: Id) => ({ n: id === 6 ? "six" : id });
    const { error } = await run(9, { kind: "map", schema: { n: "int32" }, call });
    expect(error).toMatch(/Stage "map": column "n" is int32.*row 6 of in\.jsonl/);
  });
});

describe("retries", () => {
  test("repeat a call with its row unchanged, and are counted", async () => {
    let calls = 0;
    const call = (row: Id) => {
      row.id++;
      if (++calls < 3) throw new Error("busy");
      return row;
    };
    const { rows, last } = await run(1, { kind: "map", retries: 2, call });
    expect(rows).toEqual([{ id: 1 }]);
    expect(last).toMatchObject({ usage: { steps: [{ retries: 2 }] } });
  });

  test("do not double what a generator has given", async () => {
    let calls = 0;
    function* call() {
      yield* ids(2000);
      if (++calls === 1) throw new Error("busy");
      yield { id: 2000 };
    }
    expect((await run(1, { kind: "flatMap", retries: 1, call })).rows).toEqual(ids(2001));
  });

  test("replace what a generator has not passed on, so it need not repeat itself", async () => {
    let calls = 0;
    function* call() {
      calls++;
      yield* ids(2000).map(({ id }) => ({ id, calls }));
      if (calls === 1) throw new Error("busy");
    }
    const { rows } = await run(1, { kind: "flatMap", retries: 1, call });
    expect(rows).toEqual(ids(2000).map(({ id }) => ({ id, calls: 2 })));
  });

  test.each([
    ["the same", [0, 1, 2, 3], "finished"],
    ["another order", [1, 0, 2, 3], "failed"],
    ["fewer", [0], "failed"],
  ])("compare what a long generator has passed on: %s", async (_, second, kind) => {
    let calls = 0;
    function* call() {
      for (const id of ++calls === 1 ? [0, 1, 2] : second) yield { id, data: Buffer.alloc(5e6) };
      if (calls === 1) throw new Error("busy");
    }
    const { last, rows } = await run(1, { kind: "flatMap", retries: 1, skip, call });
    expect(last).toMatchObject(kind === "failed" ? { failure: { type: "crash" } } : { kind });
    if (kind === "finished") expect(rows.map(({ id }) => id)).toEqual(second);
  });

  test("follow a time-out, which aborts the call's signal", async () => {
    const signals: AbortSignal[] = [];
    const call = (_: Id, { signal }: EngineContext) => (signals.push(signal), new Promise(() => {}));
    const { error } = await run(1, { kind: "map", retries: 1, timeoutSeconds: 0.02, call });
    expect(error).toMatch("row 0 of in.jsonl: The call timed out after 0.02 s");
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
  });
});

describe("skipping", () => {
  const bad = [0, 300, 301, 9999];

  test.each<[string, TestStep]>([
    ["rows", { kind: "map", call: (row: Id) => (refuse(bad, [row.id]), row) }],
    [
      "concurrent rows",
      { kind: "map", concurrency: 5, call: async (row: Id) => (refuse(bad, [row.id]), row) },
    ],
    ["batches", { kind: "mapBatches", batchSize: 256, call: (t: Table) => (refuse(bad, idsOf(t)), t) }],
    [
      "concurrent batches",
      {
        kind: "mapBatches",
        batchSize: 256,
        concurrency: 3,
        call: async (t: Table) => (refuse(bad, idsOf(t)), t),
      },
    ],
    [
      "batches that yield before they fail",
      {
        kind: "mapBatches",
        batchSize: 256,
        async *call(table: Table) {
          yield table;
          refuse(bad, idsOf(table));
        },
      },
    ],
  ])("finds the bad ones among %s, and a replay leaves them out unasked", async (_, step) => {
    const inputs = [inputOf(ids(10_000))];
    const first = await runAttempt([{ ...step, skip }], { inputs });
    expect(first.rows).toEqual(without(10_000, bad));
    expect(first.skipped).toMatchObject(bad.map((row) => ({ stage: step.kind, source: "in.jsonl", row })));
    expect(first.skipped[1]!.error).toMatch("bad 300");
    const history = { recorded: first.partitions, skipped: first.skipped };
    const replay = await runAttempt([{ ...step, skip }], { inputs, ...history });
    expect([replay.last.kind, replay.skipped]).toEqual(["finished", []]);
  });

  test("keeps what a generator gave before it failed, in a replay too", async () => {
    function* call({ id }: Id) {
      yield { id };
      refuse([1], [id]);
      yield { id };
    }
    const inputs = [inputOf(ids(3))];
    const first = await runAttempt([{ kind: "flatMap", skip, call }], { inputs });
    expect(first.rows.map(({ id }) => id)).toEqual([0, 0, 1, 2, 2]);
    expect(first.skipped).toMatchObject([{ row: 1, emitted: 1 }]);
    const replay = await runAttempt([{ kind: "flatMap", skip, call }], { inputs, skipped: first.skipped });
    expect([replay.rows, replay.skipped]).toEqual([first.rows, []]);
  });

  test("loses no row of a batch that fails only by its size", async () => {
    const call = (table: Table) => (refuse([16, 8], [table.numRows]), table);
    const { rows, skipped } = await run(40, { kind: "mapBatches", batchSize: 16, skip, call });
    expect([rows, skipped]).toEqual([ids(40), []]);
  });
});

describe("crash attribution", () => {
  const crashes = (times: number, cause: string, timedOut = false): CrashedCall[] =>
    Array.from({ length: times }, () => ({ stage: "map", key: "2", rows: 1, cause, timedOut }));

  test.each([
    ["one exit", crashes(1, "exited with code 0"), 0, false],
    ["two exits", crashes(2, "exited with code 0"), 0, true],
    ["two kills", crashes(2, "was killed by SIGKILL"), 0, false],
    ["three kills", crashes(3, "was killed by SIGKILL"), 0, true],
    ["a time-out", crashes(1, "timed out", true), 0, true],
    ["a time-out with a retry left", crashes(1, "timed out", true), 1, false],
  ])("a row after %s", async (_, crashedCalls, retries, isSkipped) => {
    const step: TestStep = { kind: "map", skip, retries, call: (row: Id) => row };
    const { rows } = await runAttempt([step], { inputs: [inputOf(ids(4))], crashedCalls });
    expect(rows).toEqual(without(4, isSkipped ? [2] : []));
  });
});
