import { type ConsumerMessage, keepReceipt, type Progress } from "../../../runtime/serve/protocol.ts";
import type { Batch } from "../../../runtime/serve/server/consumer-state.ts";
import { pipe } from "../link.ts";
import type { World } from "../world.ts";
import type { SimServer } from "./server.ts";

const RETRY_SECONDS = 0.2;

export interface ConsumerModel {
  /** For each batch. */
  seconds: number;
  prefetch: number;
  startSeconds?: number;
  /** It calls `stop()` after so many batches. */
  stopAfter?: number;
}

type Delivery = { kind: "batch"; batch: Batch; oldestTask: number };
type ServerMessage = Delivery | { kind: "welcome"; progress: Progress } | { kind: "bye" };

/** The server's end of a consumer's connection. */
export interface Peer {
  rank: number;
  send(message: ServerMessage): void;
  close(): void;
}

/** A trainer with its client, as in runtime/serve/client. */
export class SimConsumer {
  /** The rows of each batch that it took, by epoch. */
  readonly batches: number[][][];
  /** What it was told at the end of each epoch. */
  readonly leftovers: number[] = [];
  /** For one that will stop: the most rows that a server has assigned it, by epoch. */
  readonly assignedRows: number[] = [];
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

  noteAssigned(batches: Batch[]): void {
    if (this.#model.stopAfter === undefined) return;
    for (const { epoch, rows } of batches.map(({ place }) => place))
      this.assignedRows[epoch] = Math.max(this.assignedRows[epoch] ?? 0, rows);
  }

  #locate(): void {
    if (this.#hasLeft) return;
    const server = this.#world.serving!.locate();
    if (server) this.#connect(server);
    else this.#world.clock.after(RETRY_SECONDS, () => this.#locate());
  }

  #connect(server: SimServer): void {
    const send = pipe(this.#world, (message: ServerMessage | "close") => {
      if (this.#socket !== socket) return;
      if (message === "close") this.#disconnect();
      else this.#receive(message);
    });
    const peer: Peer = { rank: this.#rank, send, close: () => send("close") };
    const socket = pipe(this.#world, (message: ConsumerMessage | "close") =>
      message === "close" ? server.onClose(peer) : server.onMessage(peer, message),
    );
    this.#socket = socket;
    const progress = structuredClone(this.#progress);
    socket({ kind: "join", rank: this.#rank, prefetch: this.#model.prefetch, progress });
    if (this.isStopped) socket({ kind: "stop" });
  }

  /** The next server assigns what it had prefetched again, perhaps to another consumer. */
  #disconnect(): void {
    this.#socket!("close");
    this.#socket = undefined;
    this.#inbox = [];
    const { clock, scenario } = this.#world;
    clock.after(RETRY_SECONDS + scenario.latency, () => this.#locate());
  }

  #receive(message: ServerMessage): void {
    if (message.kind === "batch") this.#inbox.push(message);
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
    const { batch, oldestTask } = delivery;
    this.#progress.place = batch.place;
    keepReceipt(this.#progress.receipts, batch.receipt, oldestTask);
    if (!("table" in batch)) {
      this.leftovers[batch.place.epoch - 1] = batch.leftoverRows;
      return this.#finishBatch();
    }
    this.batches[batch.place.epoch]!.push([...batch.table.getChild("row")!.toArray()]);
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
