import { deepStrictEqual } from "node:assert";
import { tableToIPC } from "apache-arrow";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { anyRows, anyType } from "../../../test/support/data/arbitrary-columns.ts";
import { expectSame, forEachTable } from "../../../test/support/data/crossing.ts";
import { decodePartition, encodePartition, fromIpc, partitionOverhead, toIpcBytes } from "../ipc/ipc.ts";
import { columnsOf } from "../types/arrow-schema.ts";
import { finalColumns, mergeColumns } from "../types/merge.ts";
import type { Columns, Row } from "../types/model.ts";
import { rowsToTable, tableToRows } from "./rows.ts";
import { tableBytes } from "./size.ts";
import { concatTables, sliceTable, takeRows, toTable } from "./table.ts";

// The tests use Node's deep equality, which sees a tensor's shape and a date's nanoseconds.

const RUNS = { seed: 1, numRuns: 300 };
const stage = "test";

function declare(rows: Row[], columns: Columns) {
  return rowsToTable(rows, {
    stage,
    declared: Object.fromEntries(columns.map(({ name, type }) => [name, type])),
  });
}

function attempt<T>(action: () => T): T | "conflict" {
  try {
    return action();
  } catch (error) {
    expect(error).toMatchObject({ reason: "SchemaConflict" });
    return "conflict";
  }
}

test("rows keep their values and their input's types through a partition", async () => {
  await fc.assert(
    fc.property(anyRows, ({ columns, rows }) => {
      const table = rowsToTable(rows, { stage, input: columns });
      const encoded = encodePartition(table);
      const read = decodePartition(Buffer.concat(encoded.pieces), { ...encoded, location: "p" });
      deepStrictEqual(tableToRows(read), rows);
      expect(finalColumns(columnsOf(read))).toEqual(columns);
      expect(encoded.bytes).toBeLessThanOrEqual(tableBytes(table) + partitionOverhead(columnsOf(table)));
    }),
    RUNS,
  );
});

test("equal rows have equal bytes and sizes, however they were sliced, joined or picked", async () => {
  await fc.assert(
    fc.property(anyRows, fc.nat(), ({ columns, rows }, choice) => {
      const cut = choice % (rows.length + 1);
      const whole = declare(rows, columns);
      const padded = declare([rows.at(-1)!, ...rows, ...rows], columns);
      const joined = concatTables([sliceTable(padded, 1, 1 + cut), declare(rows.slice(cut), columns)], stage);
      const picked = takeRows(
        concatTables([padded, whole], stage),
        rows.map((_, at) => 1 + at + (at % 3) * rows.length),
      );
      const compact = takeRows(joined, [...rows.keys()]);
      // Arrow's own writer loses empty names.
      const writable = columns.every(({ name, type }) => name !== "" && !type.includes('"":'));
      for (const other of [joined, picked, writable ? fromIpc(tableToIPC(compact)) : compact]) {
        deepStrictEqual(tableToRows(other), rows);
        deepStrictEqual(toIpcBytes(other), toIpcBytes(whole));
        expect(tableBytes(other)).toBe(tableBytes(whole));
      }
    }),
    RUNS,
  );
});

test("types and values do not depend on where rows are cut, whatever the input's type was", async () => {
  const values = fc
    .tuple(anyType, anyType)
    .chain(([a, b]) => fc.array(fc.oneof(a.value, b.value, fc.constant(null))));
  await fc.assert(
    fc.property(values, fc.option(anyType), fc.nat(), (values, hint, choice) => {
      const rows = values.map((x) => ({ x }));
      const hints = { stage, input: hint ? [{ name: "x", type: hint.type }] : [] };
      const cut = choice % (rows.length + 1);
      const outcome = (parts: Row[][]) =>
        attempt(() => {
          const table = concatTables(
            parts.map((part) => rowsToTable(part, hints)),
            stage,
          );
          return [columnsOf(table), tableToRows(table)];
        });
      deepStrictEqual(outcome([rows.slice(0, cut), rows.slice(cut)]), outcome([rows]));
    }),
    { ...RUNS, numRuns: 1000 },
  );
});

test("merging is associative", async () => {
  const column = anyType.map(({ type }) => [{ name: "x", type }]);
  const merge = (a: Columns, b: Columns) => mergeColumns(a, b, stage);
  await fc.assert(
    fc.property(column, column, column, (a, b, c) => {
      expect(attempt(() => merge(merge(a, b), c))).toEqual(attempt(() => merge(a, merge(b, c))));
    }),
    { ...RUNS, numRuns: 2000 },
  );
});

test("a function that returns its rows, its batch or its batch's vectors changes nothing", async () => {
  await forEachTable((table) => {
    const hints = { stage, input: columnsOf(table) };
    const fromRows = rowsToTable(tableToRows(table), hints);
    expectSame(fromRows, table);
    // From rows, a column that has held only nulls is marked as such.
    for (const batch of [table, fromRows]) {
      const vectors = Object.fromEntries(hints.input.map(({ name }, at) => [name, batch.getChildAt(at)]));
      for (const given of [batch, vectors])
        expectSame(toTable(given, { stage, input: columnsOf(batch) }), table);
    }
  });
});
