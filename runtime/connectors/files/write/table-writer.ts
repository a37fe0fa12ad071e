import type { Table } from "apache-arrow";
import { castTable, columnsOf, concatTables, tableBytes, takeRows } from "../../../data/convert/table.ts";
import { mergeColumns } from "../../../data/types/merge.ts";
import type { Columns } from "../../../data/types/model.ts";
import type { StagedFile } from "../../../protocol/work.ts";
import { JobError } from "../../../support/errors.ts";
import { MiB } from "../../../support/units.ts";
import type { SinkWriter } from "../../source.ts";
import { storedColumns } from "../layout/paths.ts";
import { FileSeries, type SeriesContext } from "./file-series.ts";
import { foldersOf, groupRows } from "./partition.ts";

/** Rows are dealt to Hive folders this many bytes at a time, so that each folder gets few and large pieces. */
const DEAL_BYTES = 8 * MiB;
const MAX_HELD_BYTES = 64 * MiB;
const MAX_OPEN_FILES = 8;

/** Writes tables as files of rows, in bounded memory however many Hive folders they fall in. */
export class TableSink implements SinkWriter {
  readonly #context: SeriesContext;
  readonly #series = new Map<string | undefined, FileSeries>();
  readonly #open = new Set<FileSeries>();
  #schema: Columns;
  #undealt: Table[] = [];
  #undealtBytes = 0;

  /** Files get at least the columns of `schema`. */
  constructor(context: SeriesContext, schema: Columns) {
    this.#context = context;
    this.#schema = schema;
  }

  async write(table: Table): Promise<void> {
    this.#schema = mergeColumns(this.#schema, columnsOf(table), this.#context.stage);
    if (table.numRows === 0) return;
    if (!this.#context.write.partitionBy) return this.#hold(undefined, table);
    this.#undealt.push(table);
    if ((this.#undealtBytes += tableBytes(table)) >= DEAL_BYTES) await this.#deal();
  }

  async finish(): Promise<StagedFile[]> {
    await this.#deal();
    for (const series of this.#series.values()) {
      await this.#flush(series, true);
      await series.close();
    }
    return this.#context.staging.finish();
  }

  abort(): Promise<void> {
    return this.#context.staging.abort();
  }

  async #deal(): Promise<void> {
    if (this.#undealt.length === 0) return;
    const { stage, write } = this.#context;
    const table = concatTables(this.#undealt.splice(0), stage);
    this.#undealtBytes = 0;
    const stored = castTable(table, storedColumns(write, this.#schema), stage);
    for (const [folder, rows] of groupRows(foldersOf(table, write.partitionBy!, stage))) {
      await this.#hold(folder, rows.length === table.numRows ? stored : takeRows(stored, rows));
    }
    const largestFirst = [...this.#series.values()].sort((a, b) => b.heldBytes - a.heldBytes);
    let held = largestFirst.reduce((sum, { heldBytes }) => sum + heldBytes, 0);
    for (const series of largestFirst) {
      if (held <= MAX_HELD_BYTES) break;
      held -= series.heldBytes;
      await this.#flush(series, true);
    }
  }

  async #hold(folder: string | undefined, table: Table): Promise<void> {
    let series = this.#series.get(folder);
    if (!series) this.#series.set(folder, (series = new FileSeries(this.#context, folder)));
    series.hold(table);
    if (series.heldBytes >= this.#context.encoding.tableBytes) await this.#flush(series, false);
  }

  async #flush(series: FileSeries, all: boolean): Promise<void> {
    this.#checkHasColumns();
    await series.flush(this.#schema, all);
    if (series.isOpen) this.#open.add(series);
    else this.#open.delete(series);
    if (this.#open.size <= MAX_OPEN_FILES) return;
    const [oldest] = this.#open;
    this.#open.delete(oldest!);
    await oldest!.close();
  }

  #checkHasColumns(): void {
    const { stage, write } = this.#context;
    if (write.format === "jsonl" || storedColumns(write, this.#schema).length > 0) return;
    const cause = write.partitionBy ? "every column is in write.partitionBy" : "its rows have no columns";
    throw new JobError(
      "NoColumns",
      `Stage "${stage}" has nothing to store as ${write.format}: ${cause}. Add a column.`,
    );
  }
}
