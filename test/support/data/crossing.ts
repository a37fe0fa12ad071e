import { inspect } from "node:util";
import type { Table } from "apache-arrow";
import * as fc from "fast-check";
import { expect } from "vitest";
import { columnValues, rowsToTable } from "../../../runtime/data/convert/rows.ts";
import { columnsOf } from "../../../runtime/data/types/arrow-schema.ts";
import { finalColumns } from "../../../runtime/data/types/merge.ts";
import { anyRows, everyEdge, type Sample } from "./arbitrary-columns.ts";
import { VALUE_TABLE } from "./value-table.ts";

export function tableOfSample({ columns, rows }: Sample): Table {
  const declared = Object.fromEntries(columns.map(({ name, type }) => [name, type]));
  return rowsToTable(rows, { stage: "test", declared });
}

/** Lists the columns that differ, since a diff of hundreds would not be read. */
export function expectSame(actual: Table, expected: Table, { sortsKeys = false } = {}): void {
  // This shows all that tells values apart: -0, a tensor's class and shape, nanoseconds, and the order of a map.
  const show = (value: unknown) =>
    inspect(value, { depth: null, breakLength: Infinity, maxArrayLength: null, sorted: sortsKeys });
  const [got, wanted] = [finalColumns(columnsOf(actual)), finalColumns(columnsOf(expected))];
  expect(got.map(({ name }) => name)).toEqual(wanted.map(({ name }) => name));
  expect(actual.numRows).toBe(expected.numRows);
  const changes = wanted.flatMap(({ name, type }, at) => {
    if (got[at]!.type !== type) return `${type} became ${got[at]!.type}`;
    const [after, before] = [columnValues(actual, name).map(show), columnValues(expected, name).map(show)];
    const row = before.findIndex((value, index) => value !== after[index]);
    return row < 0 ? [] : `${type}: ${before[row]} became ${after[row]}`;
  });
  expect(changes).toEqual([]);
}

/**
 * One table for a crossing that is too slow to make often: an `id`, every type's edges, one in seven of the
 * nested columns, and some random ones.
 */
export async function wideTable(): Promise<Table> {
  const { columns: all, rows } = everyEdge();
  const columns = all.filter(({ type }, at) => type in VALUE_TABLE || at % 7 === 0);
  const samples = await fc.sample(anyRows, { seed: 1, numRuns: 5 });
  const random = samples.flatMap((sample) =>
    sample.columns.map((column) => ({ ...column, rows: sample.rows })),
  );
  return tableOfSample({
    columns: [
      { name: "id", type: "int32" },
      ...columns,
      ...random.map(({ type }, at) => ({ name: `r${at}`, type })),
    ],
    rows: rows.map((row, id) => ({
      id,
      ...Object.fromEntries(columns.map(({ name }) => [name, row[name]])),
      ...Object.fromEntries(random.map(({ name, rows }, at) => [`r${at}`, rows[id % rows.length]![name]])),
    })),
  });
}

/** Calls `check` with every edge, with a row of nulls, and with random tables: 25, or `VALUE_RUNS`. */
export async function forEachTable(check: (table: Table) => Promise<void> | void): Promise<void> {
  const edges = everyEdge();
  await check(tableOfSample(edges));
  await check(
    tableOfSample({ columns: edges.columns.filter(({ type }) => type in VALUE_TABLE), rows: [{}] }),
  );
  await fc.assert(
    fc.asyncProperty(anyRows, async (sample) => check(tableOfSample(sample))),
    { seed: 1, numRuns: Number(process.env.VALUE_RUNS ?? 25) },
  );
}
