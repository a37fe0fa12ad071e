import type { Failure } from "../support/errors.ts";

// A consumer asks the driver where the hub is, and then takes its batches from the hub over TCP.
// python/headrace speaks the same protocol.

export const SERVE_VERSION = 1;
/** On the driver's port, with `Authorization: Bearer <token>`. */
export const SERVE_PATH = "/serve";
export const DEFAULT_TIMEOUT_SECONDS = 300;

export interface HubAddress {
  run: string;
  host: string;
  port: number;
  /** Admits a consumer to this one hub. */
  key: string;
}

/** With neither `hub` nor `ended`, there is no hub yet: ask again. */
export interface DirectoryAnswer {
  version: number;
  hub?: HubAddress;
  ended?: Failure;
}

/** How a local run tells consumers where it is. `ended` replaces the token. */
export interface EndpointFile {
  version: number;
  url: string;
  token?: string;
  ended?: Failure;
}

/** How far a consumer has come: its epoch, and its rows in that epoch. */
export interface Place {
  epoch: number;
  rows: number;
}

/** Tells the next hub what a consumer has had. It is of no more use once `task` is done for good. */
export interface Receipt {
  task: number;
  /** For a batch: which rows of which tasks. */
  runs?: string;
  /** For the end of an epoch: the consumer's last place in it. */
  last?: Place;
  /** With `equal`: when this was dealt, some rank had finished nothing yet. */
  isEarly?: boolean;
}

/** All that a consumer must remember to get each row once, whatever restarts. */
export interface Progress {
  place: Place;
  receipts: Receipt[];
}

export type ConsumerMessage =
  | { kind: "hello"; version: number; key: string }
  /** Follows `hello`. A consumer that has just started has no `progress`. */
  | { kind: "join"; rank: number; prefetch: number; progress?: Progress }
  /** It has finished with all up to this place. */
  | { kind: "ack"; place: Place }
  | { kind: "stop" }
  | { kind: "pong" };

/** Each brings the consumer to `place`. Receipts of tasks before `oldestTask` can be thrown away. */
export type Delivery = { place: Place; receipt: Receipt; oldestTask: number } & (
  | /** The frame's body is an Arrow IPC stream. */ { kind: "batch" }
  | { kind: "epochEnd"; leftoverRows: number }
);

export type HubMessage =
  | Delivery
  | { kind: "welcome"; epochs: number; progress: Progress }
  /** The consumer has finished or stopped, and no later hub will wait for it. */
  | { kind: "bye" }
  | { kind: "error"; failure: Failure }
  | { kind: "ping" };

export function comparePlaces(a: Place, b: Place): number {
  return a.epoch - b.epoch || a.rows - b.rows;
}

/** Adds a receipt, and drops the oldest as far as they have expired. */
export function keepReceipt(receipts: Receipt[], receipt: Receipt, oldestTask: number): void {
  receipts.push(receipt);
  const live = receipts.findIndex(({ task }) => task >= oldestTask);
  receipts.splice(0, live < 0 ? receipts.length : live);
}
