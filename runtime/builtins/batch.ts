import { Field, Int32, List, makeData, makeVector, type Table, type Vector } from "apache-arrow";
import { columnValues } from "../data/convert/rows.ts";
import { type ColumnArgs, missingColumn, wrongValue } from "./row.ts";

export function columnNames(table: Table): string[] {
  return table.schema.fields.map((field) => field.name);
}

export function stringsIn(table: Table, column: string): string[] {
  if (!columnNames(table).includes(column)) throw missingColumn(column, columnNames(table));
  return columnValues(table, column).map((value) => {
    if (typeof value !== "string") throw wrongValue(column, value, "a string");
    return value;
  });
}

/** The columns that a built-in's output replaces. */
export function replacedColumns({ column, output, keepInput }: ColumnArgs): string[] {
  return keepInput || column === output ? [] : [column];
}

/** Fills the buffers directly, which is many times faster than Arrow's builder. */
export function int32Lists(lists: number[][]): Vector {
  const valueOffsets = new Int32Array(lists.length + 1);
  lists.forEach((list, row) => (valueOffsets[row + 1] = valueOffsets[row]! + list.length));
  const data = new Int32Array(valueOffsets[lists.length]!);
  lists.forEach((list, row) => data.set(list, valueOffsets[row]));
  const child = makeData({ type: new Int32(), length: data.length, data });
  const type = new List(new Field("item", child.type, true));
  return makeVector(makeData({ type, length: lists.length, valueOffsets, child }));
}
