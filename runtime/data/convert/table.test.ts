import { Table, Utf8View, vectorFromArray } from "apache-arrow";
import { expect, test } from "vitest";
import { digestOf } from "../ipc/digest.ts";
import { decodePartition, encodePartition, fromIpc, toIpcBytes } from "../ipc/ipc.ts";
import { columnsOf } from "../types/arrow-schema.ts";
import { tensor } from "../types/tensor.ts";
import { columnValues, tableToRows } from "./rows.ts";
import { rowsWithin, tableBytes } from "./size.ts";
import { castTable, concatTables, emptyTable, sliceTable, toTable } from "./table.ts";
import { stackedTensor, withColumns } from "./tensor.ts";

const stage = "s";
const table = (columns: object, declared?: Record<string, string>) => toTable(columns, { stage, declared });

test("concatenation converts values and fills missing columns", () => {
  const joined = concatTables(
    [table({ x: Int32Array.of(1) }), table({ y: ["a"], x: Float32Array.of(0.5) })],
    stage,
  );
  expect(tableToRows(joined)).toEqual([
    { x: 1, y: null },
    { x: 0.5, y: "a" },
  ]);
  expect(() => concatTables([joined, table({ x: [2n ** 60n + 1n] })], stage)).toThrow("cannot hold");
});

test("a cast does not read ticks in another unit", () => {
  const nested = table({ x: [[1]] }, { x: "list<duration<s>>" });
  expect(() => castTable(nested, [{ name: "x", type: "list<duration<ms>>" }], stage)).toThrow("duration<s>");
  const seconds = table({ x: [1] }, { x: "duration<s>" });
  expect(() => castTable(seconds, [{ name: "x", type: "duration<ms>" }], stage)).toThrow("duration<s>");
});

test.each([
  [{ a: [1, 2], b: [1] }, 'column "b" has 1 values, but the batch has 2 rows'],
  [{ a: "text" }, "Give an array"],
  [[{ a: 1 }], "an object with an array for each column"],
])("refuses the batch %j", (batch, message) => {
  expect(() => table(batch)).toThrow(message);
});

test("a slice is as large as its own rows", () => {
  const texts = table({ x: Array(10_000).fill("x".repeat(96)) });
  expect(tableBytes(sliceTable(texts, 5000, 5008))).toBe(801);
  expect([0, 801, 800, 1e9].map((bytes) => rowsWithin(texts, bytes))).toEqual([0, 8, 7, 10_000]);
});

test("tensors reach a partition and come back without a copy", () => {
  const pixels = tensor(new Uint8Array(4 * 30_000).fill(7), [4, 100, 100, 3]);
  const images = withColumns(table({ path: ["a", "b", "c", "d"], bytes: [1, 2, 3, 4] }), { image: pixels }, [
    "bytes",
  ]);
  expect(columnsOf(images).map(({ type }) => type)).toEqual(["string", "tensor<uint8,100,100,3>"]);
  const encoded = encodePartition(sliceTable(images, 1, 3));
  expect(encoded.pieces.filter(({ buffer }) => buffer === pixels.buffer).map(({ length }) => length)).toEqual(
    [60_000],
  );
  const bytes = new Uint8Array(Buffer.concat(encoded.pieces));
  const read = decodePartition(bytes, { ...encoded, location: "p" });
  const stacked = stackedTensor(read, "image")!;
  expect([stacked.shape, stacked.buffer === bytes.buffer]).toEqual([[2, 100, 100, 3], true]);
  expect(stackedTensor(concatTables([read, images], stage), "image")!.shape).toEqual([6, 100, 100, 3]);
  expect(stackedTensor(read, "path")).toBeUndefined();
});

test("a tensor column stays one when a function passes its vector on", () => {
  const input = table({ x: tensor(new Float32Array(4), [1, 2, 2]) });
  const columns = { x: input.getChild("x")! };
  for (const batch of [columns, new Table(columns)]) {
    expect(columnsOf(toTable(batch, { stage, input: columnsOf(input) }))).toEqual(columnsOf(input));
  }
});

test("sliced views are written as plain strings", () => {
  const texts = ["short", null, "long enough to lie outside its view"];
  const views = sliceTable(new Table({ x: vectorFromArray(["cut", ...texts], new Utf8View()) }), 1);
  expect(toIpcBytes(views)).toEqual(toIpcBytes(table({ x: texts })));
  expect(columnValues(concatTables([views, table({ x: ["a"] })], stage), "x")).toEqual([...texts, "a"]);
});

test("no rows keep their columns, and no columns keep their rows", () => {
  const columns = [{ name: "x", type: "list<dictionary<string>>" }];
  expect(columnsOf(fromIpc(toIpcBytes(emptyTable(columns))))).toEqual(columns);
  expect(fromIpc(toIpcBytes(castTable(table({ x: [1, 2] }), [], stage))).numRows).toBe(2);
});

test("a partition is checked before it is read", () => {
  const source = table({ x: [1, 2] });
  const encoded = { ...encodePartition(source), location: "s3://b/p" };
  const bytes = Buffer.concat(encoded.pieces);
  const flipped = bytes.map((byte, at) => (at === bytes.length - 10 ? byte ^ 1 : byte));
  expect(() => decodePartition(bytes.subarray(0, -8), encoded)).toThrow("s3://b/p is damaged: it has");
  expect(() => decodePartition(flipped, encoded)).toThrow("its digest is");
  expect(() => decodePartition(bytes, { ...encoded, rows: 3 })).toThrow("it has 2 rows, not 3");
  const plain = toIpcBytes(source);
  const unversioned = { ...encoded, bytes: plain.length, digest: digestOf([plain]) };
  expect(() => decodePartition(plain, unversioned)).toThrow("format version none");
});

test("the bytes of format 1 do not change, or a resumed job's replays would diverge", () => {
  const known = table(
    { a: [1, null], b: ["é", ""], c: [[true], []], d: ["x", "x"] },
    { d: "dictionary<string>" },
  );
  expect(encodePartition(known).digest).toBe("a0865947");
});
