import type { Table } from "apache-arrow";
import { comparePlaces, type Place, type Receipt } from "../protocol.ts";
import type { Runs } from "./row-ranges.ts";

/** A batch, or the end of an epoch, that has been dealt to a consumer. It brings the consumer to `place`. */
export type Parcel = { place: Place; receipt: Receipt; bytes: number } & (
  { table: Table; runs: Runs } | { leftoverRows: number }
);

const START: Place = { epoch: 0, rows: 0 };

/** One rank's parcels, which outlive its connections. Its places never decrease from `retired` to `dealt`. */
export class Seat {
  readonly rank: number;
  /** Dealt and not retired. The first `sent` have gone out, and the consumer has finished the first `acked`. */
  readonly parcels: Parcel[] = [];
  sent = 0;
  acked = 0;
  bytes = 0;
  /** Nothing up to here will be sent again. */
  retired = START;
  receipts: Receipt[] = [];
  /** Parcels that may be sent and not yet finished. None while the consumer is away. */
  window = 0;
  /** It has joined this hub, or left an earlier one for good. */
  isKnown = false;
  isStopped = false;

  constructor(rank: number) {
    this.rank = rank;
  }

  get dealt(): Place {
    return this.parcels.at(-1)?.place ?? this.retired;
  }

  /** How far the consumer has finished. */
  get place(): Place {
    return this.parcels[this.acked - 1]?.place ?? this.retired;
  }

  /** Whether another parcel would go out at once. */
  get wantsMore(): boolean {
    return this.parcels.length - this.acked < this.window;
  }

  push(parcel: Parcel): void {
    this.parcels.push(parcel);
    this.bytes += parcel.bytes;
  }

  ack(place: Place): void {
    while (this.acked < this.sent && comparePlaces(this.parcels[this.acked]!.place, place) <= 0) this.acked++;
  }

  /** Removes the finished parcels up to `limit`. */
  retire(limit: Place): Parcel[] {
    let count = 0;
    while (count < this.acked && comparePlaces(this.parcels[count]!.place, limit) <= 0) count++;
    const parcels = this.parcels.splice(0, count);
    for (const { bytes } of parcels) this.bytes -= bytes;
    this.sent -= count;
    this.acked -= count;
    this.retired = parcels.at(-1)?.place ?? this.retired;
    return parcels;
  }

  nextToSend(): Parcel | undefined {
    const maySend = this.sent < this.parcels.length && this.sent - this.acked < this.window;
    return maySend ? this.parcels[this.sent++] : undefined;
  }
}
