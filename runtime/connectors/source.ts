import type { Table } from "apache-arrow";
import type { Columns, Row } from "../data/types/model.ts";
import type { StagedFile } from "../protocol/work.ts";

/** Where rows came from, for error messages and dead letters. */
export interface SourcePosition {
  /** A file's URL, or the stage's name for a source without files. */
  source: string;
  /** The row or line, from 1; for `range`, the id. Relative to `afterByte` when that is set. */
  row: number;
  /** A split that starts inside a text file does not know its line numbers: `locate` counts them on demand. */
  afterByte?: number;
}

/** `count` consecutive rows, starting at a position. */
export interface SourceRun extends SourcePosition {
  count: number;
}

/** What reading a split yields, in an order and at boundaries that do not depend on timing. */
export type SourceItem =
  | { kind: "table"; table: Table; runs: SourceRun[] }
  /** `columns` are the types that the source knows; the rest are inferred. */
  | { kind: "rows"; rows: Row[]; columns: Columns; runs: SourceRun[] }
  /** A line or file that cannot be read. The worker applies the stage's `onError`. */
  | { kind: "bad"; at: SourcePosition; error: string; text?: string };

/** Takes the rows of one attempt. Nothing that it writes is visible before the driver commits. */
export interface SinkWriter {
  write(table: Table): Promise<void>;
  finish(): Promise<StagedFile[]>;
  abort(): Promise<void>;
}
