import type { Table, Vector } from "apache-arrow";
import { columnsOf } from "../types/arrow-schema.ts";
import type { NumericArray, Tensor } from "../types/model.ts";
import { checkLengths, columnFrom, columnsIn, joinedColumn, tableOf } from "./column.ts";
import { wholeRanges } from "./layout.ts";
import { tensorView } from "./read.ts";

/**
 * A column of tensors as one tensor whose first axis is the rows: a view of a single chunk, and one copy of
 * several. It is `undefined` unless the column has a fixed shape and no nulls.
 */
export function stackedTensor(table: Table, name: string): Tensor | undefined {
  const { type, chunks = [] } = columnsIn(table).find((column) => column.name === name) ?? {};
  if (type?.kind !== "tensor" || type.shape.includes(null) || chunks.some((data) => data.nullCount > 0)) {
    return undefined;
  }
  const { children } = joinedColumn({ name, type }, wholeRanges(chunks)).chunks[0]!;
  return tensorView(children[0]!.values as NumericArray, type.element, 0, [
    table.numRows,
    ...(type.shape as number[]),
  ]);
}

/**
 * Replaces columns in place, appends new ones, and leaves out those in `drop`. A typed array is not copied:
 * with the shape `[rows, 384]` it becomes a `tensor<float32,384>` column.
 */
export function withColumns(
  table: Table,
  columns: Record<string, Vector | readonly unknown[] | NumericArray>,
  drop: readonly string[] = [],
): Table {
  const result = new Map(columnsIn(table).map((column) => [column.name, column]));
  for (const name of drop) if (!Object.hasOwn(columns, name)) result.delete(name);
  const hints = { stage: "", input: columnsOf(table) };
  for (const [name, values] of Object.entries(columns)) result.set(name, columnFrom(name, values, hints));
  checkLengths([...result.values()], table.numRows, hints.stage);
  return tableOf([...result.values()], table.numRows);
}
