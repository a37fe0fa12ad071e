import type { Table } from "apache-arrow";
import { tableBytes } from "../../data/convert/table.ts";
import type { ServeSpec } from "../../spec/schema/serve.ts";
import { comparePlaces, keepReceipt, type Place, type Progress, type Receipt } from "../protocol.ts";
import { type Parcel, Seat } from "./consumer-state.ts";
import { Pool, rowsOfTask } from "./epoch-buffer.ts";
import { decodeRuns, eachRun, encodeRuns, rowsByTask, type Runs } from "./row-ranges.ts";

const DEFAULT_BATCH_ROWS = 1024;
/** Epochs that are held without any consumer asking for them. */
const MAX_POOLS = 2;

export interface DealerOptions extends ServeSpec {
  stage: string;
  /** The epoch of this hub's first task. */
  firstEpoch: number;
  /** An earlier hub may have given out rows, so nothing is dealt until every consumer has said which it had. */
  isRecovering: boolean;
  /** Bytes to keep ready. */
  stockBytes: number;
  /** With `equal`, how far one consumer may run ahead of the slowest. */
  reserveBytes: number;
  /** These rows of a task will not be needed again. A task that ends an epoch is retired once, with no rows. */
  onRetired(task: number, rows: number, wereServed: boolean): void;
}

/** Decides which consumer gets which rows. It reads no clock and does no I/O. Call `deal` after any change. */
export class Dealer {
  readonly seats: Seat[];
  oldestTask = 0;
  isOpen = false;
  /** Consumers that wait because the slowest is a whole reserve behind. */
  isHeldBack = false;
  readonly #options: DealerOptions;
  readonly #batchRows: number;
  readonly #pools = new Map<number, Pool>();
  /** What consumers had from earlier hubs: rows by task, and each one's share of the epochs that any has ended. */
  readonly #had = new Map<number, [first: number, count: number][]>();
  readonly #shares = new Map<number, number>();
  readonly #resumed = new Set<Seat>();
  #isStarving = false;
  /** What each receipt says of the time at which it was dealt. */
  #stamp: Pick<Receipt, "isEarly"> = {};

  constructor(options: DealerOptions) {
    this.#options = options;
    this.#batchRows = options.batchSize ?? DEFAULT_BATCH_ROWS;
    this.seats = Array.from({ length: options.consumers }, (_, rank) => new Seat(rank));
  }

  /** Whether it should be given the next task. */
  get isHungry(): boolean {
    const { stockBytes, consumers, shuffle } = this.#options;
    if (this.#isStarving) return true;
    if (this.#pools.size > MAX_POOLS) return false;
    let [rows, bytes] = [0, 0];
    for (const pool of this.#pools.values()) [rows, bytes] = [rows + pool.rows, bytes + pool.bytes];
    return bytes < stockBytes || rows < Math.max(consumers * this.#batchRows, shuffle?.bufferRows ?? 0);
  }

  /** A consumer without `progress` has restarted, and goes back to the first parcel that is not retired. */
  join(seat: Seat, window: number, progress: Progress | undefined): void {
    if (!this.isOpen && progress && this.#options.isRecovering) this.#resume(seat, progress);
    else if (progress) seat.ack(progress.place);
    else seat.acked = 0;
    seat.sent = seat.acked;
    seat.window = window;
    seat.isKnown = true;
  }

  /** The consumer wants no more. What it was dealt and has not finished is left over. */
  stop(seat: Seat): void {
    this.#retireParcels(seat, seat.retire(seat.place));
    for (const parcel of seat.parcels.splice(0)) if ("runs" in parcel) this.#retireRows(parcel.runs, false);
    seat.sent = seat.bytes = seat.window = 0;
    seat.isStopped = true;
  }

  /** Only once it `isOpen`. */
  add(task: number, epoch: number, table: Table, keys?: Uint32Array): void {
    const rows = rowsOfTask(task, table, keys, this.#had.get(task) ?? []);
    this.#had.delete(task);
    this.#pool(epoch).add(rows);
    if (rows.tasks.length < table.numRows)
      this.#options.onRetired(task, table.numRows - rows.tasks.length, true);
  }

  endEpoch(task: number, epoch: number): void {
    this.#pool(epoch).end(task);
  }

  deal(): void {
    if (!this.isOpen && !this.#open()) return;
    const active = this.seats.filter(({ isStopped }) => !isStopped);
    const slowest = earliest(active.map(({ place }) => place));
    // Ranks that restart together must all go back to the same batch, or their counts would differ.
    for (const seat of active)
      this.#retireParcels(seat, seat.retire(this.#options.equal ? slowest : seat.place));
    this.#isStarving = this.isHeldBack = false;
    this.#stamp = this.#options.equal && slowest.epoch === 0 && slowest.rows === 0 ? { isEarly: true } : {};
    this.#closeEpochsBefore(slowest.epoch);
    if (this.#options.equal) while (this.#dealRound(active));
    else while (active.filter((seat) => this.#dealOne(seat)).length > 0);
  }

  #resume(seat: Seat, { place, receipts }: Progress): void {
    this.#resumed.add(seat);
    seat.retired = place;
    seat.receipts = receipts;
  }

  #open(): boolean {
    if (this.#options.isRecovering && !this.seats.every(({ isKnown }) => isKnown)) return false;
    const start = this.#startWithoutProgress();
    for (const seat of this.seats) if (!this.#resumed.has(seat)) seat.retired = start;
    for (const { runs = "", last } of this.seats.flatMap(({ receipts }) => receipts)) {
      if (last) this.#shares.set(last.epoch, last.rows);
      for (const [task, first, count] of eachRun(decodeRuns(runs))) {
        if (!this.#had.has(task)) this.#had.set(task, []);
        this.#had.get(task)!.push([first, count]);
      }
    }
    return (this.isOpen = true);
  }

  /**
   * Where a consumer that brings no progress begins. With `equal`, one that restarted joins the slowest of the
   * others, but never passes over an epoch that is still open. One that may be new is owed its whole share.
   */
  #startWithoutProgress(): Place {
    const { equal, firstEpoch } = this.#options;
    const resumed = [...this.#resumed];
    const slowest = earliest(resumed.filter(({ isStopped }) => !isStopped).map(({ place }) => place));
    const receipts = resumed.flatMap((seat) => seat.receipts);
    const mayBeNew = receipts.length > 0 && receipts.every(({ isEarly }) => isEarly);
    return equal && !mayBeNew && slowest.epoch === firstEpoch ? slowest : { epoch: firstEpoch, rows: 0 };
  }

  #pool(epoch: number): Pool {
    const { stage, shuffle } = this.#options;
    if (!this.#pools.has(epoch)) this.#pools.set(epoch, new Pool(stage, shuffle?.bufferRows));
    return this.#pools.get(epoch)!;
  }

  /** Leftover rows stay until every consumer has passed them, so that a later hub counts the same number. */
  #closeEpochsBefore(epoch: number): void {
    for (const [number, pool] of this.#pools) {
      if (number >= epoch) continue;
      this.#retireRows(pool.discard(), false);
      if (pool.endTask === undefined) this.#isStarving = true;
      else {
        this.#pools.delete(number);
        this.#options.onRetired(pool.endTask, 0, true);
      }
    }
  }

  #dealOne(seat: Seat): boolean {
    const { epochs, batchSize = 1 } = this.#options;
    if (!seat.wantsMore || seat.dealt.epoch >= epochs) return false;
    const pool = this.#pool(seat.dealt.epoch);
    if (pool.rows < batchSize && pool.endTask === undefined) return this.#starve();
    if (pool.rows > 0) this.#giveRows(seat, pool, this.#batchRows);
    else this.#giveEnd(seat, pool);
    return true;
  }

  /** A batch for each consumer, or for none. An epoch's last round shares out what it can. */
  #dealRound(active: Seat[]): boolean {
    const { epoch, rows: least } = earliest(active.map(({ dealt }) => dealt));
    if (epoch >= this.#options.epochs) return false;
    const pool = this.#pool(epoch);
    const seats = active.filter(({ dealt }) => dealt.epoch === epoch);
    const hasEnded = pool.endTask !== undefined;
    const most = Math.max(this.#shares.get(epoch) ?? 0, ...seats.map(({ dealt }) => dealt.rows));
    if (least < most && (pool.rows > 0 || !hasEnded)) {
      // Only after a restart: some had batches from the earlier hub that others had not reached.
      const owed = Math.min(this.#batchRows, most - least);
      if (pool.rows < owed && !hasEnded) return this.#starve();
      this.#giveRows(
        seats.find(({ dealt }) => dealt.rows === least)!,
        pool,
        owed,
      );
      return true;
    }
    if (!active.some(({ wantsMore }) => wantsMore)) return false;
    // Rows beyond the shares were a stopped rank's, which go to nobody, or a restarted rank's, which must not be lost.
    const isSharedOut =
      this.#shares.has(epoch) && (pool.rows < active.length || active.length < this.seats.length);
    const share = isSharedOut ? 0 : Math.min(this.#batchRows, Math.floor(pool.rows / seats.length));
    if (share < this.#batchRows && !hasEnded) return this.#starve();
    this.isHeldBack =
      share > 0 &&
      seats.some(({ parcels, bytes }) => parcels.length > 1 && bytes >= this.#options.reserveBytes);
    if (this.isHeldBack) return false;
    for (const seat of seats) {
      if (share > 0) this.#giveRows(seat, pool, share);
      else this.#giveEnd(seat, pool);
    }
    return true;
  }

  #starve(): false {
    this.#isStarving = true;
    return false;
  }

  #giveRows(seat: Seat, pool: Pool, most: number): void {
    const { table, runs } = pool.take(Math.min(most, pool.rows));
    const place = { epoch: seat.dealt.epoch, rows: seat.dealt.rows + table.numRows };
    const receipt = { task: Math.max(...rowsByTask(runs).keys()), runs: encodeRuns(runs), ...this.#stamp };
    seat.push({ place, receipt, bytes: tableBytes(table) + receipt.runs.length, table, runs });
  }

  #giveEnd(seat: Seat, pool: Pool): void {
    const receipt = { task: pool.endTask!, last: seat.dealt, ...this.#stamp };
    seat.push({
      place: { epoch: seat.dealt.epoch + 1, rows: 0 },
      receipt,
      bytes: 0,
      leftoverRows: pool.rows,
    });
  }

  #retireParcels(seat: Seat, parcels: Parcel[]): void {
    for (const parcel of parcels) {
      keepReceipt(seat.receipts, parcel.receipt, this.oldestTask);
      if ("runs" in parcel) this.#retireRows(parcel.runs, true);
    }
  }

  #retireRows(runs: Runs, wereServed: boolean): void {
    for (const [task, rows] of rowsByTask(runs)) this.#options.onRetired(task, rows, wereServed);
  }
}

/** Of no places, one beyond every epoch. */
function earliest(places: Place[]): Place {
  return places.reduce((a, b) => (comparePlaces(a, b) <= 0 ? a : b), { epoch: Infinity, rows: 0 });
}
