import type { Table } from "apache-arrow";
import { columnValues } from "../../data/convert/rows.ts";
import { stackedTensor } from "../../data/convert/tensor.ts";
import type { NumericArray, Tensor } from "../../data/types/model.ts";
import { wrongValue } from "../row.ts";
import type { Block } from "./session.ts";

export type Element = number | bigint | boolean | string;

/** One row's value for one input. */
export type Cell = Block<ArrayLike<Element>>;

/** A column of a batch. */
export interface Cells {
  column: string;
  rows: Cell[];
  /** All the rows in one array, when they are tensors of one shape. */
  stacked?: Tensor;
}

export function cellsOf(table: Table, column: string): Cells {
  const stacked = stackedTensor(table, column);
  if (!stacked) return { column, rows: columnValues(table, column).map((value) => cellOf(value, column)) };
  const shape = stacked.shape.slice(1);
  const size = sizeOf(shape);
  const rowAt = (row: number) => ({ values: stacked.subarray(row * size, (row + 1) * size), shape });
  return { column, stacked, rows: Array.from({ length: table.numRows }, (_, row) => rowAt(row)) };
}

export function sizeOf(shape: readonly number[]): number {
  return shape.reduce((size, length) => size * length, 1);
}

function cellOf(value: unknown, column: string): Cell {
  if (isElement(value)) return { values: [value], shape: [] };
  if (ArrayBuffer.isView(value)) {
    if ("shape" in value) return { values: value as Tensor, shape: (value as Tensor).shape };
    // Plain bytes are most likely a file that was never decoded.
    if (!(value instanceof Uint8Array))
      return { values: value as NumericArray, shape: [(value as NumericArray).length] };
  }
  if (!Array.isArray(value)) throw wrongValue(column, value, "a tensor, a list, a number or a string");
  if (value.every(isElement)) return { values: value, shape: [value.length] };

  const parts = value.map((part) => cellOf(part, column));
  const { shape } = parts[0]!;
  if (parts.some((part) => part.shape.join() !== shape.join())) {
    throw new Error(`Column "${column}" holds a list of lists of different lengths, which is no tensor.`);
  }
  return { values: parts.flatMap((part) => Array.from(part.values)), shape: [parts.length, ...shape] };
}

function isElement(value: unknown): value is Element {
  return ["number", "bigint", "boolean", "string"].includes(typeof value);
}
