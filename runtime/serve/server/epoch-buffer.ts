import type { Table } from "apache-arrow";
import { tableBytes } from "../../data/convert/size.ts";
import { concatTables, sliceTable, takeRows } from "../../data/convert/table.ts";
import { asBuffer, joinBytes } from "../../storage/bytes.ts";
import { addRow, type RowRanges } from "./row-ranges.ts";

/** Rows of a table, each with its task and its index in that task. */
interface Rows {
  table: Table;
  tasks: Uint32Array;
  indexes: Uint32Array;
  /** For a shuffle: two random words for each row. */
  keys?: Uint32Array;
}

/** Rows to take from `next` on, in `order` if there is one. */
interface Piece extends Rows {
  order?: Uint32Array;
  next: number;
  bytesPerRow: number;
}

const INDEX_MASK = 2 ** 24 - 1;

/** The rows of one epoch that no consumer has been assigned. With `windowRows`, it shuffles that many rows at a time. */
export class EpochBuffer {
  /** How many rows can be taken. */
  rows = 0;
  /** The task that ends the epoch, once it has come. */
  endTask: number | undefined;
  readonly #stage: string;
  readonly #windowRows: number | undefined;
  readonly #ready: Piece[] = [];
  #window: Rows[] = [];
  #rowsInWindow = 0;

  constructor(stage: string, windowRows: number | undefined) {
    this.#stage = stage;
    this.#windowRows = windowRows;
  }

  get bytes(): number {
    return this.#ready.reduce((sum, piece) => sum + (piece.tasks.length - piece.next) * piece.bytesPerRow, 0);
  }

  add(rows: Rows): void {
    if (this.#windowRows === undefined) return this.#makeReady(rows);
    for (let from = 0; from < rows.tasks.length;) {
      const to = Math.min(rows.tasks.length, from + this.#windowRows - this.#rowsInWindow);
      this.#window.push(sliceRows(rows, from, to));
      this.#rowsInWindow += to - from;
      from = to;
      if (this.#rowsInWindow === this.#windowRows) this.#shuffleWindow();
    }
  }

  end(task: number): void {
    this.endTask = task;
    if (this.#rowsInWindow > 0) this.#shuffleWindow();
  }

  take(count: number): { table: Table; ranges: RowRanges } {
    const tables: Table[] = [];
    const ranges = this.#remove(count, ({ table, order }, from, to) =>
      tables.push(order ? takeRows(table, order.subarray(from, to)) : sliceTable(table, from, to)),
    );
    return { table: concatTables(tables, this.#stage), ranges };
  }

  discard(): RowRanges {
    return this.#remove(this.rows, () => {});
  }

  #remove(count: number, onRange: (piece: Piece, from: number, to: number) => void): RowRanges {
    const ranges: RowRanges = [];
    for (let left = count; left > 0;) {
      const piece = this.#ready[0]!;
      const { tasks, indexes, order, next: from } = piece;
      const to = (piece.next = Math.min(tasks.length, from + left));
      for (let at = from; at < to; at++) {
        const row = order ? order[at]! : at;
        addRow(ranges, tasks[row]!, indexes[row]!);
      }
      onRange(piece, from, to);
      left -= to - from;
      if (to === tasks.length) this.#ready.shift();
    }
    this.rows -= count;
    return ranges;
  }

  #makeReady(rows: Rows, order?: Uint32Array): void {
    const count = rows.tasks.length;
    if (count > 0) this.#ready.push({ ...rows, order, next: 0, bytesPerRow: tableBytes(rows.table) / count });
    this.rows += count;
  }

  #shuffleWindow(): void {
    const parts = this.#window;
    this.#window = [];
    this.#rowsInWindow = 0;
    const tables = parts.map((part) => part.table);
    const table = concatTables(tables, this.#stage);
    const [tasks, indexes] = [join(parts.map((part) => part.tasks)), join(parts.map((part) => part.indexes))];
    this.#makeReady({ table, tasks, indexes }, orderOf(join(parts.map((part) => part.keys!))));
  }
}

/** Sorts by key, so that the order does not depend on how the rows arrived. It overwrites `keys`. */
function orderOf(keys: Uint32Array): Uint32Array {
  const order = new Uint32Array(keys.length / 2);
  for (let row = 0; row < order.length; row++) keys[2 * row] = (keys[2 * row]! & ~INDEX_MASK) | row;
  new BigUint64Array(keys.buffer).sort();
  return order.map((_, at) => keys[2 * at]! & INDEX_MASK);
}

function join(arrays: Uint32Array[]): Uint32Array {
  return new Uint32Array(joinBytes(arrays.map(asBuffer)).buffer);
}

function sliceRows({ table, tasks, indexes, keys }: Rows, from: number, to: number): Rows {
  return {
    table: sliceTable(table, from, to),
    tasks: tasks.subarray(from, to),
    indexes: indexes.subarray(from, to),
    keys: keys?.subarray(2 * from, 2 * to),
  };
}

/** A task's rows, without those that an earlier server delivered. */
export function rowsOfTask(
  task: number,
  table: Table,
  keys: Uint32Array | undefined,
  delivered: [first: number, count: number][],
): Rows {
  let indexes = new Uint32Array(table.numRows).map((_, row) => row);
  if (delivered.length === 0)
    return { table, tasks: new Uint32Array(indexes.length).fill(task), indexes, keys };
  const isDelivered = new Uint8Array(table.numRows);
  for (const [first, count] of delivered) isDelivered.fill(1, first, first + count);
  indexes = indexes.filter((row) => !isDelivered[row]);
  return {
    table: takeRows(table, indexes),
    tasks: new Uint32Array(indexes.length).fill(task),
    indexes,
    keys: keys && new Uint32Array(2 * indexes.length).map((_, at) => keys[2 * indexes[at >> 1]! + (at & 1)]!),
  };
}
