import type { Table } from "apache-arrow";
import { comparePositions, type Position, type Progress, type Receipt } from "../protocol.ts";
import type { RowRanges } from "./row-ranges.ts";

/** A batch, or the end of an epoch, that has been assigned to a consumer. It brings the consumer to `place`. */
export type Batch = { place: Position; receipt: Receipt; bytes: number } & (
  { table: Table; ranges: RowRanges } | { leftoverRows: number }
);

const START: Position = { epoch: 0, rows: 0 };

/** The batches of one rank, which outlive its connections. Always `retired` <= `place` <= `assigned`. */
export class ConsumerState {
  readonly rank: number;
  /** Assigned and not retired. The first `sent` have been sent, and the consumer has finished the first `acked`. */
  readonly batches: Batch[] = [];
  sent = 0;
  acked = 0;
  bytes = 0;
  /** Nothing up to here will be sent again. */
  retired = START;
  receipts: Receipt[] = [];
  /** How many batches may be sent and not yet acknowledged. It is 0 while the consumer is disconnected. */
  window = 0;
  /** It has joined this server, or left an earlier one for good. */
  isKnown = false;
  isStopped = false;

  constructor(rank: number) {
    this.rank = rank;
  }

  get assigned(): Position {
    return this.batches.at(-1)?.place ?? this.retired;
  }

  /** How far the consumer has finished. */
  get place(): Position {
    return this.batches[this.acked - 1]?.place ?? this.retired;
  }

  /** Whether another batch would go out at once. */
  get wantsMore(): boolean {
    return this.batches.length - this.acked < this.window;
  }

  /** What the consumer would report after finishing every batch that it has acknowledged. */
  progress(): Progress {
    const acked = this.batches.slice(0, this.acked).map(({ receipt }) => receipt);
    return { place: this.place, receipts: [...this.receipts, ...acked] };
  }

  push(batch: Batch): void {
    this.batches.push(batch);
    this.bytes += batch.bytes;
  }

  ack(place: Position): void {
    while (this.acked < this.sent && comparePositions(this.batches[this.acked]!.place, place) <= 0)
      this.acked++;
  }

  /** Removes the finished batches up to `limit`. */
  retire(limit: Position): Batch[] {
    let count = 0;
    while (count < this.acked && comparePositions(this.batches[count]!.place, limit) <= 0) count++;
    const batches = this.batches.splice(0, count);
    for (const { bytes } of batches) this.bytes -= bytes;
    this.sent -= count;
    this.acked -= count;
    this.retired = batches.at(-1)?.place ?? this.retired;
    return batches;
  }

  nextToSend(): Batch | undefined {
    const maySend = this.sent < this.batches.length && this.sent - this.acked < this.window;
    return maySend ? this.batches[this.sent++] : undefined;
  }
}
