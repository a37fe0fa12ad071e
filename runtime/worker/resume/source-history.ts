import type { SourceItem } from "../../connectors/source.ts";
import { estimateRowBytes } from "../../data/convert/rows.ts";
import { tableBytes } from "../../data/convert/size.ts";
import { getOrInsert } from "../../support/iterables.ts";
import { count, formatBytes, MiB } from "../../support/units.ts";
import { Diverged } from "./compare.ts";
import { fingerprintOf } from "./fingerprint.ts";

/** The rows of a split that are remembered one by one. Later ones are remembered by the item, and cannot move. */
const SINGLE_ROWS = 100_000;
/** The most that may come early and wait for the rows that came before it the first time. */
const MAX_WAITING_BYTES = 128 * MiB;

export type GoodItem = Exclude<SourceItem, { kind: "bad" }>;

/** A row, or an item that is remembered whole. */
interface Unit {
  print: number;
  item: GoodItem;
  /** The row of `item`. */
  at?: number;
}

export function rowsOf(item: GoodItem): number {
  return item.kind === "rows" ? item.rows.length : item.table.numRows;
}

function bytesOf({ item, at }: Unit): number {
  if (item.kind === "table") return tableBytes(item.table);
  const rows = at === undefined ? item.rows : [item.rows[at]!];
  return rows.reduce((total, row) => total + estimateRowBytes(row), 0);
}

/**
 * Remembers what a custom source has given, and puts a later read of the split into the same order. So a position in
 * the split means the same rows even if the source lists them differently each time.
 */
export class SourceHistory {
  /** The fingerprint and the size of each unit, in the order in which the units were first given. */
  readonly #prints: number[] = [];
  readonly #sizes: number[] = [];
  /** The units and rows that the driver has been told of. */
  #reported = { units: 0, rows: 0 };
  #read = this.#newRead();

  constructor(history: string[]) {
    for (const part of history) {
      const numbers = new Float64Array(Uint8Array.from(Buffer.from(part, "base64")).buffer);
      for (let at = 0; at < numbers.length; at++) {
        this.#sizes.push(numbers[at]! < 0 ? -numbers[at++]! : 1);
        this.#prints.push(numbers[at]!);
      }
    }
    this.report(Infinity);
    this.restart();
  }

  /** Call it before the split is read again. */
  restart(): void {
    this.#read = this.#newRead();
  }

  /** Takes the next item that was read, and gives those that may go on. Their rows are numbered by their new places. */
  order(item: GoodItem): GoodItem[] {
    const read = this.#read;
    if (rowsOf(item) === 0) return [item];
    for (const unit of this.#unitsOf(item)) {
      const missing = read.missing.get(unit.print);
      if (missing) read.missing.set(unit.print, missing - 1);
      if (!missing) read.fresh.push(unit);
      else getOrInsert(read.found, unit.print, () => []).push(unit);
      if (read.next < read.known) read.waitingBytes += bytesOf(unit);
    }
    const ready: Unit[] = [];
    for (let unit; read.next < read.known && (unit = read.found.get(this.#prints[read.next]!)?.pop());) {
      read.next++;
      read.waitingBytes -= bytesOf(unit);
      ready.push(unit);
    }
    if (read.next < read.known && read.waitingBytes > MAX_WAITING_BYTES)
      throw new Diverged(
        `over ${formatBytes(MAX_WAITING_BYTES)} of other rows, or of rows in another order,`,
      );
    for (const unit of read.next < read.known ? [] : read.fresh.splice(0)) {
      this.#prints.push(unit.print);
      this.#sizes.push(unit.at === undefined ? rowsOf(unit.item) : 1);
      ready.push(unit);
    }
    return this.#itemsOf(ready);
  }

  /** Call it at the end of the split. */
  checkComplete(): void {
    const { next, known } = this.#read;
    if (next < known)
      throw new Diverged(`other rows, after ${count(this.#read.rowsOut, "row")} that matched,`);
  }

  /** The units up to this row that the driver has not been told of. A negative number is the size of the next. */
  report(rows: number): string | undefined {
    const reported = this.#reported;
    const numbers: number[] = [];
    for (; reported.rows < rows && reported.units < this.#prints.length; reported.units++) {
      const size = this.#sizes[reported.units]!;
      if (size > 1) numbers.push(-size);
      numbers.push(this.#prints[reported.units]!);
      reported.rows += size;
    }
    return numbers.length > 0 ? Buffer.from(Float64Array.from(numbers).buffer).toString("base64") : undefined;
  }

  #newRead() {
    const missing = new Map<number, number>();
    for (const print of this.#prints) missing.set(print, (missing.get(print) ?? 0) + 1);
    const waiting = { found: new Map<number, Unit[]>(), fresh: [] as Unit[], waitingBytes: 0 };
    return { known: this.#prints.length, next: 0, rowsIn: 0, rowsOut: 0, missing, ...waiting };
  }

  #unitsOf(item: GoodItem): Unit[] {
    const read = this.#read;
    const isLate = read.rowsIn >= SINGLE_ROWS;
    read.rowsIn += rowsOf(item);
    if (item.kind === "table") return [{ print: fingerprintOf(item.table), item }];
    const rows = item.rows.map((row, at) => ({ print: fingerprintOf(row), item, at }));
    if (!isLate || rows.length === 1) return rows;
    const print = fingerprintOf(rows.map((row) => row.print));
    const isWhole = read.missing.get(print) || !rows.some((row) => read.missing.get(row.print));
    return isWhole ? [{ print, item }] : rows;
  }

  #itemsOf(units: Unit[]): GoodItem[] {
    const items: GoodItem[] = [];
    let open: (GoodItem & { kind: "rows" }) | undefined;
    for (const { item, at } of units) {
      const size = at === undefined ? rowsOf(item) : 1;
      const runs = () => [{ ...item.runs[0]!, row: this.#read.rowsOut + 1, count: size }];
      if (item.kind === "table" || at === undefined) {
        open = undefined;
        items.push({ ...item, runs: runs() });
      } else if (open) {
        open.rows.push(item.rows[at]!);
        open.runs[0]!.count++;
      } else {
        items.push((open = { ...item, rows: [item.rows[at]!], runs: runs() }));
      }
      this.#read.rowsOut += size;
    }
    return items;
  }
}
