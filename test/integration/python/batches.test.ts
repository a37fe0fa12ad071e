import type { Table } from "apache-arrow";
import { expect, test } from "vitest";
import { rowsToTable, tableToRows } from "../../../runtime/data/convert/rows.ts";
import { isTable, sliceTable, toTable } from "../../../runtime/data/convert/table.ts";
import { columnsOf } from "../../../runtime/data/types/arrow-schema.ts";
import { tensor } from "../../../runtime/data/types/tensor.ts";
import { collect, startPython } from "../../support/execution/python.ts";

const typesOf = (table: Table) => Object.fromEntries(columnsOf(table).map(({ name, type }) => [name, type]));
const ids = (...id: number[]) => toTable({ id: Int32Array.from(id) }, { stage: "test" });

function images(rows: number, side: number, fill: number): Table {
  const image = tensor(new Uint8Array(rows * side * side).fill(fill), [rows, side, side]);
  return toTable({ image }, { stage: "test" });
}

const EVERY_TYPE: Record<string, (row: number) => unknown> = {
  bool: (row) => row === 1,
  int16: (row) => row,
  int64: (row) => 2n ** 60n + BigInt(row),
  uint64: (row) => 2n ** 63n + BigInt(row),
  float32: (row) => row + 0.5,
  string: (row) => `é${row}`,
  large_string: (row) => `${row}`,
  binary: (row) => Buffer.of(row, 0),
  "dictionary<string>": (row) => `${row % 2}`,
  "decimal<10,2>": (row) => `${row}.50`,
  date32: (row) => new Date(row * 86_400_000),
  "timestamp<us,UTC>": (row) => new Date(row),
  "duration<ms>": (row) => row,
  "time<us>": (row) => row,
  "list<int32>": (row) => Array<number>(row).fill(7),
  "fixed_list<float32,2>": (row) => [row, 0.5],
  "list<string>": (row) => [`${row}`, null],
  "struct<a:int8,b:list<float32>>": (row) => ({ a: row, b: [0.25] }),
  "map<string,int32>": (row) => new Map([["k", row]]),
  "tensor<float32,2,1>": (row) => tensor(Float32Array.of(row, 1), [2, 1]),
  "tensor<uint8,?,2>": (row) => tensor(new Uint8Array(2 * row + 2).fill(row), [row + 1, 2]),
};

/** A slice, as batches are. */
function everyType(nullRow?: number): Table {
  const entries = Object.entries(EVERY_TYPE);
  const rows = [0, 1, 2, 3, 4, 5].map((row) =>
    Object.fromEntries(entries.map(([type, value]) => [type, row === nullRow ? null : value(row)])),
  );
  const declared = Object.fromEntries(entries.map(([type]) => [type, type]));
  return sliceTable(rowsToTable(rows, { stage: "test", declared }), 1, 6);
}

test("rows picked from a batch keep their types", async () => {
  const { call } = await startPython("mapBatches", "batches.py:odd_rows");
  const table = everyType(2);
  const result = await call<Table>(table);
  expect(tableToRows(result)).toEqual(tableToRows(table).filter((_, row) => row % 2));
  expect(typesOf(result)).toMatchObject({ int16: "int16", "list<int32>": "list<int32>" });
});

test("columns are the ndarrays that Ray Data would give", async () => {
  const { call } = await startPython("mapBatches", "batches.py:describe");
  expect(tableToRows(await call(everyType()))[0]).toMatchObject({
    int16: "int16 (5,)",
    string: "object (5,)",
    "list<int32>": "object (5,)",
    "tensor<float32,2,1>": "float32 (5, 2, 1)",
    "tensor<uint8,?,2>": "object (5,)",
  });
});

test.each([
  ["pandas", "DataFrame"],
  ["arrow", "Table"],
] as const)("batchFormat %s gives a %s", async (batchFormat, type) => {
  const { call } = await startPython("mapBatches", "batches.py:type_name", { batchFormat });
  expect(tableToRows(await call(ids(1)))).toEqual([{ type }]);
});

test("a class written for Ray Data runs unchanged, and cannot change the caller's table", async () => {
  const { call } = await startPython("mapBatches", "batches.py:RayPredictor", { args: { mean: 1.5 } });
  const table = images(2, 600, 3);
  const result = await call<Table>(table);
  expect(typesOf(result)).toEqual({
    image: "tensor<uint8,600,600>",
    centred: "tensor<float32,600,600>",
    label: "int64",
  });
  const last = tableToRows(result)[1] as { image: Uint8Array; centred: Float32Array };
  expect([last.image.at(-1), last.centred.at(-1)]).toEqual([4, 2.5]);
  expect((tableToRows(table)[0]!.image as Uint8Array)[0]).toBe(3);
});

test("a tensor is a writable view of the memory that it arrived in", async () => {
  const { call } = await startPython("mapBatches", "batches.py:flags");
  const backing = process.platform === "linux" ? "mmap" : "bytearray";
  // More batches than there are slots, so the slots must come back.
  for (let batch = 0; batch < 20; batch++) {
    expect(tableToRows(await call(images(4, 256, 0)))).toEqual([{ writable: true, backing }]);
  }
});

test("batches that the function keeps are never written over", async () => {
  const { call } = await startPython("mapBatches", "batches.py:Hoarder");
  const fills = [...Array(20).keys()];
  let result!: Table;
  for (const fill of fills) result = await call(images(4, 256, fill));
  expect(tableToRows(result)).toEqual(fills.map((first) => ({ first })));
});

test.each(["same", "Vandal", "brighter_each_time"])(
  "%s: input that is returned arrives as it was then",
  async (name) => {
    const { call } = await startPython("mapBatches", `batches.py:${name}`);
    const fills = [...Array(12).keys()];
    const results = await Promise.all(fills.map((fill) => call(images(2, 1024, fill))));
    const lastPixel = (table: Table) => (tableToRows(table)[1]!.image as Uint8Array).at(-1);
    for (const [fill, result] of results.entries()) {
      if (isTable(result)) expect(lastPixel(result)).toBe(fill);
      else expect((await collect<Table>(result)).map(lastPixel)).toEqual([fill + 1, fill + 2, fill + 3]);
    }
  },
);

test("new columns get their types from their values", async () => {
  const { call } = await startPython("mapBatches", "batches.py:new_columns");
  const result = await call<Table>(ids(1));
  expect(typesOf(result)).toEqual({
    stacked: "tensor<float32,2,2>",
    ragged: "tensor<uint8,?,?>",
    sparse: "tensor<int32,2>",
    words: "string",
    blobs: "binary",
    records: "struct<a:int64>",
  });
  expect(tableToRows(result)).toMatchObject([
    { sparse: null },
    { ragged: tensor(Uint8Array.of(1, 1, 1), [3, 1]), sparse: tensor(Int32Array.of(1, 1), [2]) },
  ]);
});

test("a DataFrame's index is left behind", async () => {
  const { call } = await startPython("mapBatches", "batches.py:with_pandas", { batchFormat: "pandas" });
  const result = await call<Table>(ids(0, 1));
  expect(tableToRows(result)).toEqual([{ id: 1, word: "n1" }]);
  expect(typesOf(result)).toEqual({ id: "int32", word: "string" });
  expect((await call<Table>(ids(0))).numRows).toBe(0);
});

test("text, bytes and numbers pass without the cost of importing pandas", async () => {
  const { call } = await startPython("mapBatches", "batches.py:has_pandas");
  const rows = ["é\0😀", ""].map((text) => ({ text, bytes: Buffer.from(text), loaded: 0 }));
  const table = rowsToTable(rows, { stage: "test" });
  await call(table);
  expect(tableToRows(await call<Table>(table))).toEqual(rows);
});

test("a generator gives several batches", async () => {
  const { call } = await startPython("mapBatches", "batches.py:halves");
  const tables = await collect<Table>(await call(ids(1, 2, 3)));
  expect(tables.map((table) => table.numRows)).toEqual([2, 1]);
});

test("a wrong result is explained", async () => {
  const { call } = await startPython("mapBatches", "batches.py:wrong");
  await expect(call(ids(0))).rejects.toThrow("gave NoneType where a batch should be");
  await expect(call(ids(1))).rejects.toThrow('"a" has 1, "b" has 2');
  await expect(call(ids(2))).rejects.toThrow('Column "a" cannot be stored: it is a');
  await expect(call(ids(3))).rejects.toThrow('Column "a" cannot be stored');
});
