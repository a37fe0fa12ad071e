import type { Table } from "apache-arrow";
import { castTable, concatTables, rowsWithin, sliceTable, tableBytes } from "../../../data/convert/table.ts";
import { sameColumns } from "../../../data/types/merge.ts";
import type { Columns } from "../../../data/types/model.ts";
import { totalLength } from "../../../storage/bytes.ts";
import { countBlankLines } from "../../formats/csv/blank-lines.ts";
import type { Encoding, FileEncoder } from "../format.ts";
import { type FileSink, storedColumns } from "../layout/paths.ts";
import type { Staging } from "../staging.ts";
import type { Upload } from "../upload.ts";
import { targetFileBytes } from "./plan-compactions.ts";

/** A file this near its target is closed, rather than given a sliver of a row group. */
const NEARLY_FULL = 0.9;

export interface SeriesContext {
  stage: string;
  write: FileSink;
  encoding: Encoding;
  staging: Staging;
}

interface OpenFile {
  upload: Upload;
  encoder: FileEncoder;
  schema: Columns;
  rows: number;
}

/** The files that one attempt writes to one folder. A file ends at the target size, or when the schema widens. */
export class FileSeries {
  /** Bytes of rows that are not yet encoded. */
  heldBytes = 0;
  readonly #context: SeriesContext;
  readonly #folder: string | undefined;
  readonly #target: number;
  #held: Table[] = [];
  #file: OpenFile | undefined;
  /** Bytes stored for each byte of rows, as last seen. */
  #ratio: number;

  constructor(context: SeriesContext, folder: string | undefined) {
    this.#context = context;
    this.#folder = folder;
    this.#target = targetFileBytes(context.write);
    this.#ratio = context.write.format === "csv" || context.write.format === "jsonl" ? 4 : 1;
  }

  get isOpen(): boolean {
    return this.#file !== undefined;
  }

  hold(table: Table): void {
    this.#held.push(table);
    this.heldBytes += tableBytes(table);
  }

  /** Encodes the held rows. Unless `all`, those that do not fill a row group stay held. */
  async flush(schema: Columns, all: boolean): Promise<void> {
    if (this.#held.length === 0) return;
    const { stage, write, encoding } = this.#context;
    if (this.#file && !sameColumns(this.#file.schema, schema)) await this.close();
    const stored = storedColumns(write, schema);
    let rest = concatTables(
      this.#held.map((table) => castTable(table, stored, stage)),
      stage,
    );
    [this.#held, this.heldBytes] = [[], 0];
    while (rest.numRows > 0) {
      const room = (this.#target - (this.#file?.upload.bytes ?? 0)) / this.#ratio;
      const rows = Math.max(1, rowsWithin(rest, Math.min(encoding.tableBytes, room)));
      if (!all && rows === rest.numRows && tableBytes(rest) < encoding.tableBytes / 2) return this.hold(rest);
      await this.#add(sliceTable(rest, 0, rows), schema, stored);
      rest = sliceTable(rest, rows, rest.numRows);
    }
  }

  /** Starts a file, which may stay without rows. */
  async open(schema: Columns, stored: Columns): Promise<OpenFile> {
    const { encoding, staging } = this.#context;
    const file = (this.#file = { encoder: encoding.open(stored), upload: staging.begin(), schema, rows: 0 });
    await file.upload.push(file.encoder.start());
    return file;
  }

  async close(): Promise<void> {
    if (!this.#file) return;
    const { upload, encoder, schema, rows } = this.#file;
    this.#file = undefined;
    await upload.push(encoder.end());
    await this.#context.staging.end(upload, { rows, schema, ...(this.#folder && { folder: this.#folder }) });
  }

  async #add(table: Table, schema: Columns, stored: Columns): Promise<void> {
    const file = this.#file ?? (await this.open(schema, stored));
    const pieces = file.encoder.add(table);
    if (this.#context.write.format === "csv") countBlankLines(table, stored, this.#context.stage);
    this.#ratio = (totalLength(pieces) + 1) / (tableBytes(table) + 1);
    file.rows += table.numRows;
    await file.upload.push(pieces);
    if (file.encoder.takesOneTable || file.upload.bytes >= NEARLY_FULL * this.#target) await this.close();
  }
}
