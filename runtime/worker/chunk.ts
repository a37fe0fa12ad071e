import type { Table } from "apache-arrow";
import { rowsToTable, type TypeHints } from "../data/convert/rows.ts";
import { sliceTable } from "../data/convert/table.ts";
import { ValueError } from "../data/types/errors.ts";
import type { Columns, Row } from "../data/types/model.ts";
import { JobError } from "../support/errors.ts";
import type { Origin, Origins } from "./origins.ts";

export interface TableChunk {
  table: Table;
  origins: Origins;
}

/** Chunks with the same `hints` object may be converted together. */
export interface RowChunk {
  rows: Row[];
  hints: TypeHints;
  origins: Origins;
}

/** What passes between fused steps: one row or more, left in the form that they were made in. */
export type Chunk = TableChunk | RowChunk;

/** A step of a running task. Calls never overlap, and each waits while anything downstream is paused. */
export interface Operator {
  push(chunk: Chunk): Promise<void>;
  /** Waits for the calls in flight here and downstream. */
  settle(): Promise<void>;
  /** `columns` are those of the input where they are known, so that an empty result keeps its schema. */
  end(columns: Columns | undefined): Promise<void>;
}

/** An error about one row. The attempt adds the file and line, which may take a read. */
export class RowError extends JobError {
  readonly origin: Origin;

  constructor(error: JobError, origin: Origin) {
    super(error.reason, error.message, { cause: error });
    this.origin = origin;
  }
}

export function sliceChunk(chunk: Chunk, from: number, to: number): Chunk {
  if (from === 0 && to === chunk.origins.length) return chunk;
  const origins = chunk.origins.slice(from, to);
  if ("table" in chunk) return { table: sliceTable(chunk.table, from, to), origins };
  return { rows: chunk.rows.slice(from, to), hints: chunk.hints, origins };
}

export function tableOf(chunk: Chunk): Table {
  if ("table" in chunk) return chunk.table;
  try {
    return rowsToTable(chunk.rows, chunk.hints);
  } catch (error) {
    throw locateValueError(error, chunk.origins);
  }
}

export function locateValueError(error: unknown, origins: Origins): unknown {
  if (!(error instanceof ValueError) || error.row === undefined) return error;
  return new RowError(error, origins.at(error.row));
}

/** The columns of a step that gave no rows, as far as its `schema` tells. */
export function declaredColumns(schema: Record<string, string>): Columns | undefined {
  const columns = Object.entries(schema).map(([name, type]) => ({ name, type }));
  return columns.length > 0 ? columns : undefined;
}
