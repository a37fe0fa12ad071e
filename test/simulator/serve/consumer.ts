import { type ConsumerMessage, keepReceipt, type Progress } from "../../../runtime/serve/protocol.ts";
import type { Parcel } from "../../../runtime/serve/server/consumer-state.ts";
import { pipe } from "../link.ts";
import type { World } from "../world.ts";
import type { SimHub } from "./server.ts";

const RETRY_SECONDS = 0.2;

export interface ConsumerModel {
  /** For each batch. */
  seconds: number;
  prefetch: number;
  startSeconds?: number;
  /** It calls `stop()` after so many batches. */
  stopAfter?: number;
}

type Delivery = { kind: "parcel"; parcel: Parcel; oldestTask: number };
type HubMessage = Delivery | { kind: "welcome"; progress: Progress } | { kind: "bye" };

/** The hub's end of a consumer's connection. */
export interface Connection {
  rank: number;
  send(message: HubMessage): void;
  close(): void;
}

/** A trainer with its client, as in runtime/serve/feed.ts and client.ts. */
export class SimConsumer {
  /** The rows of each batch that it took, by epoch. */
  readonly batches: number[][][];
  /** What it was told at the end of each epoch. */
  readonly leftovers: number[] = [];
  /** For one that will stop: the most rows that a hub has dealt it, by epoch. */
  readonly dealtRows: number[] = [];
  isStopped = false;
  restarts = 0;
  readonly #world: World;
  readonly #rank: number;
  readonly #model: ConsumerModel;
  #progress?: Progress;
  #inbox: Delivery[] = [];
  #socket?: (message: ConsumerMessage | "close") => void;
  #taken = 0;
  #isBusy = false;
  #hasLeft = false;

  constructor(world: World, rank: number, model: ConsumerModel, epochs: number) {
    this.#world = world;
    this.#rank = rank;
    this.#model = model;
    this.batches = Array.from({ length: epochs }, () => []);
    world.clock.after(model.startSeconds ?? 0, () => this.#locate());
  }

  /** The epochs that it has finished. */
  get epoch(): number {
    return this.leftovers.length;
  }

  noteDealt(parcels: Parcel[]): void {
    if (this.#model.stopAfter === undefined) return;
    for (const { epoch, rows } of parcels.map(({ place }) => place))
      this.dealtRows[epoch] = Math.max(this.dealtRows[epoch] ?? 0, rows);
  }

  #locate(): void {
    if (this.#hasLeft) return;
    const hub = this.#world.serving!.locate();
    if (hub) this.#connect(hub);
    else this.#world.clock.after(RETRY_SECONDS, () => this.#locate());
  }

  #connect(hub: SimHub): void {
    const send = pipe(this.#world, (message: HubMessage | "close") => {
      if (this.#socket !== socket) return;
      if (message === "close") this.#disconnect();
      else this.#receive(message);
    });
    const peer: Connection = { rank: this.#rank, send, close: () => send("close") };
    const socket = pipe(this.#world, (message: ConsumerMessage | "close") =>
      message === "close" ? hub.onClose(peer) : hub.onMessage(peer, message),
    );
    this.#socket = socket;
    const progress = structuredClone(this.#progress);
    socket({ kind: "join", rank: this.#rank, prefetch: this.#model.prefetch, progress });
    if (this.isStopped) socket({ kind: "stop" });
  }

  /** The next hub deals what it had prefetched again, perhaps to another consumer. */
  #disconnect(): void {
    this.#socket!("close");
    this.#socket = undefined;
    this.#inbox = [];
    const { clock, scenario } = this.#world;
    clock.after(RETRY_SECONDS + scenario.latency, () => this.#locate());
  }

  #receive(message: HubMessage): void {
    if (message.kind === "parcel") this.#inbox.push(message);
    else if (message.kind === "welcome") this.#progress = message.progress;
    else this.#hasLeft = true;
    if (this.#hasLeft || this.#world.strikes("consumerDisconnected", 0.03)) this.#disconnect();
    else this.#take();
  }

  #take(): void {
    if (this.#isBusy || this.isStopped || !this.#progress) return;
    if (this.#taken === this.#model.stopAfter && this.epoch < this.batches.length) {
      this.isStopped = true;
      return this.#socket?.({ kind: "stop" });
    }
    const delivery = this.#inbox.shift();
    if (!delivery) return;
    const { parcel, oldestTask } = delivery;
    this.#progress.place = parcel.place;
    keepReceipt(this.#progress.receipts, parcel.receipt, oldestTask);
    if (!("table" in parcel)) {
      this.leftovers[parcel.place.epoch - 1] = parcel.leftoverRows;
      return this.#finishBatch();
    }
    this.batches[parcel.place.epoch]!.push([...parcel.table.getChild("row")!.toArray()]);
    this.#taken++;
    this.#isBusy = true;
    this.#world.clock.after(this.#model.seconds, () => this.#finishBatch());
  }

  #finishBatch(): void {
    this.#isBusy = false;
    if (this.#socket && !this.isStopped && this.#world.strikes("consumerRestarted", 0.03)) {
      this.restarts++;
      this.#progress = undefined;
      return this.#disconnect();
    }
    this.#socket?.({ kind: "ack", place: this.#progress!.place });
    this.#take();
  }
}
