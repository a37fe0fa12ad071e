import type { Table } from "apache-arrow";
import { expect, test } from "vitest";
import { columnValues, rowsToTable, tableToRows } from "../../../runtime/data/convert/rows.ts";
import { takeRows } from "../../../runtime/data/convert/table.ts";
import { encodePartition } from "../../../runtime/data/ipc/ipc.ts";
import { columnsOf } from "../../../runtime/data/types/arrow-schema.ts";
import type { Row } from "../../../runtime/data/types/model.ts";
import { tensor } from "../../../runtime/data/types/tensor.ts";
import { expectSame, forEachTable, tableOfSample } from "../../support/data/crossing.ts";
import { collect, startPython } from "../../support/execution/python.ts";

const stage = "test";
const named = (...names: string[]) =>
  rowsToTable(
    names.map((name) => ({ name })),
    { stage },
  );

function oneOfEach(values: Record<string, [type: string, value: unknown]>): Table {
  const entries = Object.entries(values);
  return tableOfSample({
    columns: entries.map(([name, [type]]) => ({ name, type })),
    rows: [Object.fromEntries(entries.map(([name, [, value]]) => [name, value]))],
  });
}

test("rows keep every type and value through one Python function, and through two that are fused", async () => {
  const { call } = await startPython("map", "rows.py:same");
  await forEachTable(async (table) => {
    const input = columnsOf(table);
    const pass = (rows: Row[]) => Promise.all(rows.map((row) => call<Row>(row, { inputColumns: input })));
    const once = await pass(tableToRows(table));
    for (const rows of [once, await pass(once)]) expectSame(rowsToTable(rows, { stage, input }), table);
  });
});

test.each(["numpy", "pandas", "arrow"] as const)(
  "%s batches keep every type and value, also when their rows are moved",
  async (batchFormat) => {
    const { call } = await startPython("mapBatches", "values.py:both_ways", { batchFormat });
    await forEachTable(async (table) => {
      const [same, backwards] = await collect<Table>(await call(table));
      expectSame(same!, table);
      const indices = Array.from({ length: table.numRows }, (_, row) => table.numRows - 1 - row);
      expectSame(backwards!, takeRows(table, indices));
      expect(encodePartition(takeRows(backwards!, indices)).digest).toBe(encodePartition(same!).digest);
    });
  },
);

const ones = (shape: [number, number]) => tensor(new Float32Array(shape[0] * shape[1]).fill(1), shape);
const crop = tensor(Float64Array.of(1, 1), [1, 2]);

/** What becomes of `VALUES` in values.py. */
const STORED: Record<string, [type: string, value: unknown]> = {
  dataclass: ["struct<score:float64>", { score: 0.5 }],
  pydantic: [
    "struct<label:string,results:list<struct<score:float64>>,url:string>",
    { label: "cat", results: [{ score: 1 }], url: "https://example.com/a" },
  ],
  enum: ["string", "cat"],
  "int enum": ["int64", 3],
  "enum keys": ["struct<cat:int64>", { cat: 1 }],
  path: ["string", "a/b"],
  "int keys": [
    "map<int64,float64>",
    new Map([
      [0, 0.25],
      [1, 0.75],
    ]),
  ],
  set: ["list<string>", ["a", "b", "c"]],
  tuple: ["list<int64>", [1, 2]],
  range: ["list<int64>", [0, 1]],
  record: ["list<struct<a:int64>>", [{ a: 1 }]],
  scalar: ["string", "a"],
  uuid: ["fixed_binary<16>", Buffer.from("5".padStart(32, "0"), "hex")],
  uint64: ["uint64", 2n ** 64n - 1n],
  decimal: ["decimal<4,2>", "-12.30"],
  date: ["date32", "2020-01-02"],
  naive: ["timestamp<us>", "2020-01-02T03:00"],
  nanoseconds: ["timestamp<ns,UTC>", "2020-01-02T03:00:00.000000001Z"],
  datetime64: ["timestamp<s>", "2020-01-02T03:04"],
  time: ["time<us>", 3720e6],
  timedelta: ["duration<us>", 90e6],
  Timedelta: ["duration<ns>", 5],
  timedelta64: ["duration<s>", 7200],
  NA: ["null", null],
  NaT: ["null", null],
  "nested nulls": ["list<int64>", [1, null, null]],
  masked: ["list<int64>", [1, null]],
  float16: ["tensor<float32,2>", [1, 1]],
  boxes: ["list<struct<boxes:tensor<float32,?,?>>>", [{ boxes: ones([1, 2]) }, { boxes: ones([0, 4]) }]],
  crops: ["list<tensor<float64,1,2>>", [crop, crop]],
  device: ["struct<scores:tensor<float32,1,2>>", { scores: ones([1, 2]) }],
};

/** A row gives these the types that JavaScript's values get. */
const FROM_A_ROW: typeof STORED = {
  decimal: ["string", "-12.30"],
  date: ["timestamp<ms,UTC>", "2020-01-02"],
  naive: ["timestamp<ms,UTC>", "2020-01-02T03:00"],
  datetime64: ["timestamp<ms,UTC>", "2020-01-02T03:04"],
};

const REFUSED = {
  object: "a value of type object",
  complex: "a value of type complex",
  "zoned time": "a time of day with a zone",
  months: "a timedelta64[M]",
  cycle: "a value nested more than 64 deep, or one that contains itself",
};

test("`map` and `mapBatches` store the same values, and refuse the same", async () => {
  const [rows, same, batches] = await Promise.all([
    startPython("map", "values.py:as_row"),
    startPython("map", "rows.py:same"),
    startPython("mapBatches", "values.py:as_batch"),
  ]);
  const expected = oneOfEach(STORED);
  const expectedRow = oneOfEach({ ...STORED, ...FROM_A_ROW });
  const row = await rows.call<Row>({ name: "" });
  expectSame(rowsToTable([row], { stage }), expectedRow);
  expectSame(await batches.call(named("")), expected);
  expectSame(await batches.call(named("", "in a DataFrame")), expected);

  const fused = await same.call<Row>(row, { inputColumns: [] });
  expectSame(rowsToTable([fused], { stage }), expectedRow);

  for (const [name, problem] of Object.entries(REFUSED)) {
    const message = `Column "${name}" holds ${problem}`;
    await expect(rows.call({ name })).rejects.toThrow(message);
    await expect(batches.call(named(name))).rejects.toThrow(message);
  }
});

test("`schema` converts Python's values by their meaning, or refuses them", async () => {
  const { call } = await startPython("map", "values.py:as_row");
  const row = await call<Row>({ name: "" });
  const store = (name: string, type: string) =>
    tableToRows(rowsToTable([{ x: row[name] }], { stage, declared: { x: type } }))[0]!.x;
  expect(store("uuid", "string")).toBe("00000000-0000-0000-0000-000000000005");
  expect(store("decimal", "string")).toBe("-12.30");
  expect(store("decimal", "float64")).toBe(-12.3);
  expect(store("date", "timestamp<ms,UTC>")).toEqual(new Date("2020-01-02"));
  expect(store("date", "date32")).toEqual(new Date("2020-01-02"));
  expect(store("naive", "timestamp<us>")).toEqual(new Date("2020-01-02T03:00Z"));
  expect(store("decimal", "decimal<5,3>")).toBe("-12.300");
  expect(store("timedelta", "duration<s>")).toBe(90);
  expect(store("time", "time<ms>")).toBe(3_720_000);
  expect(() => store("Timedelta", "duration<ms>")).toThrow("cannot hold");
  expect(() => store("timedelta", "float64")).toThrow("cannot hold");
});

test("a dataclass may be the row itself", async () => {
  const { call } = await startPython("map", "values.py:as_model");
  expect(await call({})).toEqual({ score: 0.5 });
});

test("a batch loses nothing in silence", async () => {
  const { call } = await startPython("mapBatches", "values.py:by_column");
  /** The column's name chooses the function. */
  const run = async (name: string, values: unknown[], declared = {}) =>
    call<Table>(
      rowsToTable(
        values.map((value) => ({ [name]: value })),
        { stage, declared },
      ),
    );

  // A NaN that the function writes among nulls is a null, and one that it was given stays.
  expect(columnValues(await run("with_nan", [1, null, NaN]), "with_nan")).toEqual([null, null, NaN]);
  // Tensors that are made anew in one shape are not ragged, though the input's had that shape.
  const resized = await run("resize", [ones([1, 2])], { resize: "tensor<float32,?,?>" });
  expect(columnsOf(resized)).toEqual([{ name: "resize", type: "tensor<float32,1,2>" }]);
  const times = [new Date("2020-01-02T00:00Z"), new Date("2020-01-02T12:00Z")];
  expect(columnValues(await run("day_and_noon", [1]), "at")).toEqual(times);

  await expect(run("naive_and_zoned", [1])).rejects.toThrow('Column "at" holds naive and zoned values');
  await expect(run("mixed_arrays", [1])).rejects.toThrow("arrays of int64 that float64 would round");
  await expect(run("twice", [1])).rejects.toThrow('Two columns are named "twice"');
});
