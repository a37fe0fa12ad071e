import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { Table } from "apache-arrow";
import { describe, expect, test } from "vitest";
import {
  ids,
  inputOf,
  runAttempt,
  sliceOf,
  startAttempt,
  type TestStep,
} from "../../../test/support/execution/attempts.ts";
import { tensor } from "../../data/types/tensor.ts";
import type { EngineContext } from "../../protocol/stage-function.ts";
import { deferred } from "../../support/async.ts";

type Id = { id: number };

const run = (rows: number, ...steps: TestStep[]) => runAttempt(steps, { inputs: [inputOf(ids(rows))] });
const idsOf = (table: Table) => [...table.getChild("id")!] as number[];

describe("functions", () => {
  const twice = ({ id }: Id) => [{ id }, { id: -id - 1 }];

  test.each<[string, TestStep["call"]]>([
    ["an array", twice],
    ["a promise of an array", async (row: Id) => twice(row)],
    ["a Set", (row: Id) => new Set(twice(row))],
    [
      "a generator",
      function* (row: Id) {
        yield* twice(row);
      },
    ],
    [
      "an async generator",
      async function* (row: Id) {
        await setImmediate();
        yield* twice(row);
      },
    ],
  ])("flatMap takes %s", async (_, call) => {
    for (const concurrency of [1, 3]) {
      const { rows } = await run(3000, { kind: "flatMap", call, concurrency });
      expect(rows).toEqual((ids(3000) as Id[]).flatMap(twice));
    }
  });

  test("a fused chain counts the rows of each step", async () => {
    const { rows, last } = await run(
      5000,
      { kind: "filter", call: async ({ id }: Id) => id % 2 === 0 },
      {
        kind: "mapBatches",
        batchSize: 64,
        call: (table: Table) => ({ id: idsOf(table).map((id) => id / 2) }),
      },
      { kind: "map", call: ({ id }: Id) => ({ id, text: `#${id}` }) },
    );
    expect(rows).toEqual(ids(2500).map(({ id }) => ({ id, text: `#${id as number}` })));
    const steps = [
      { rowsIn: 5000, rowsOut: 2500 },
      { rowsIn: 2500, rowsOut: 2500 },
      { rowsIn: 2500, rowsOut: 2500 },
    ];
    expect(last).toMatchObject({ kind: "finished", usage: { steps } });
  });

  test("batches are exact across inputs, and never empty", async () => {
    const sizes: number[] = [];
    const call = (table: Table) => (sizes.push(table.numRows), table);
    const inputs = [7, 1, 30, 2].map((rows) => inputOf(ids(rows)));
    await runAttempt([{ kind: "mapBatches", batchSize: 16, call }], { inputs });
    await run(10, { kind: "filter", call: () => false }, { kind: "mapBatches", batchSize: 16, call });
    expect(sizes).toEqual([16, 16, 8]);
  });

  test("a filter that keeps nothing still knows its columns", async () => {
    const { last, partitions } = await run(10, { kind: "filter", call: () => false });
    expect(partitions).toEqual([]);
    expect(last).toMatchObject({ kind: "finished", schema: [{ name: "id", type: "float64" }] });
  });

  test("a declared type holds for the next step too", async () => {
    const { rows } = await run(
      2,
      { kind: "map", name: "a", schema: { id: "string" }, call: (row: Id) => row },
      { kind: "map", name: "b", call: ({ id }: Id) => ({ type: typeof id }) },
    );
    expect(rows).toEqual([{ type: "string" }, { type: "string" }]);
  });

  test.each<[TestStep["kind"], unknown, RegExp]>([
    ["map", undefined, /gave undefined\. Return the row/],
    ["map", [{}], /gave an array\. To give several rows, use flatMap/],
    ["flatMap", { id: 1 }, /gave a single object/],
    ["flatMap", "text", /gave a string/],
    ["flatMap", [1], /A row is an object .* gave a number/],
    ["mapBatches", 3, /gave 3 as a batch/],
  ])("%s that returns %j is told what to return", async (kind, value, message) => {
    const { error } = await run(1, { kind, call: () => value });
    expect(error).toMatch(`Stage "${kind}" failed on row 0 of in.jsonl`);
    expect(error).toMatch(message);
  });

  test("a buffer or an object that is filled again does not change earlier rows", async () => {
    const row = { id: 0, values: tensor(new Float32Array(2), [2]) };
    const mapped = await run(4, {
      kind: "map",
      call: ({ id }: Id) => (row.values.fill(id >> 1), Object.assign(row, { id })),
    });
    expect(mapped.rows.map(({ id, values }) => [id, (values as Float32Array)[0]])).toEqual([
      [0, 0],
      [1, 0],
      [2, 1],
      [3, 1],
    ]);
    const id = new Float64Array(2);
    const batched = await run(6, {
      kind: "mapBatches",
      batchSize: 2,
      call: (table: Table) => (id.set(idsOf(table)), { id }),
    });
    expect(batched.rows).toEqual(ids(6));
  });
});

describe("concurrency", () => {
  test("is reached, never passed, and keeps the order", async () => {
    let [open, most] = [0, 0];
    const call = async (row: Id) => {
      most = Math.max(most, ++open);
      await sleep((row.id * 7) % 5);
      open--;
      return row;
    };
    const { rows } = await run(200, { kind: "map", concurrency: 8, call });
    expect(rows).toEqual(ids(200));
    expect(most).toBe(8);
  });

  test("later calls go on behind a slow one", async () => {
    const reached = deferred();
    const call = async (row: Id) => {
      if (row.id === 0) await reached.promise;
      if (row.id === 6) reached.resolve();
      return row;
    };
    expect((await run(20, { kind: "map", concurrency: 2, call })).rows).toEqual(ids(20));
  });

  test("async generators overlap", async () => {
    const reached = deferred();
    async function* call(row: Id) {
      if (row.id === 2) reached.resolve();
      yield row;
      await reached.promise;
    }
    expect((await run(5, { kind: "flatMap", concurrency: 3, call })).rows).toEqual(ids(5));
  });
});

describe("ctx", () => {
  const draw: TestStep = {
    kind: "map",
    call: (_: Id, { random }: { random: () => number }) => ({ a: random(), b: random() }),
  };

  test("random depends on the row alone, not on the partition or on fusion", async () => {
    const expand: TestStep = { kind: "flatMap", call: (row: Id) => [row, row, row] };
    const fused = await run(1000, expand, draw);
    const cut = { bytes: 4000, alignRows: 1 };
    const { partitions } = await runAttempt([expand], { inputs: [inputOf(ids(1000))], cut });
    const apart = await Promise.all(partitions.map((ref) => runAttempt([draw], { inputs: [sliceOf(ref)] })));
    expect(apart.length).toBeGreaterThan(5);
    expect(apart.flatMap(({ rows }) => rows)).toEqual(fused.rows);
    const draws = fused.rows.flatMap(({ a, b }) => [a, b] as number[]);
    expect(new Set(draws).size).toBe(6000);
    expect(draws.reduce((sum, value) => sum + value) / 6000).toBeCloseTo(0.5, 1);
    expect(draws.every((value) => value >= 0 && value < 1)).toBe(true);
  });

  test("an abort signals the call, closes its generator, and does not wait for it", async () => {
    const started = deferred<AbortSignal>();
    const closed = deferred();
    async function* call(row: Id, { signal }: EngineContext) {
      try {
        started.resolve(signal);
        for (;;) yield row;
      } finally {
        closed.resolve();
        await new Promise(() => {});
      }
    }
    const { runner, outcome } = startAttempt([{ kind: "flatMap", call }], { inputs: [inputOf(ids(1))] });
    const signal = await started.promise;
    runner.abort();
    await closed.promise;
    expect(signal.aborted).toBe(true);
    expect((await outcome).last).toMatchObject({ kind: "failed", failure: { type: "aborted" } });
  });
});
