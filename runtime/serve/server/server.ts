import type { Table } from "apache-arrow";
import { toIpc } from "../../data/ipc/ipc.ts";
import type { ServeStep } from "../../protocol/plan.ts";
import { type Deferred, deferred } from "../../support/async.ts";
import { JobError, toFailure } from "../../support/errors.ts";
import { count, MiB } from "../../support/units.ts";
import { type ConsumerMessage, DEFAULT_TIMEOUT_SECONDS, type Progress } from "../protocol.ts";
import type { Seat } from "./consumer-state.ts";
import { loadDepartures, saveDeparture } from "./final-progress.ts";
import { listen, type Listener, type Peer, type PeerHandler } from "./listener.ts";
import { Dealer } from "./split-coordinator.ts";

const MAX_STOCK_BYTES = 32 * MiB;
/** Shared by all the consumers. */
const MAX_RESERVE_BYTES = 256 * MiB;
const MAX_PREFETCH = 1024;
const HELD_BACK_NOTICE_SECONDS = 30;

export interface HubOptions {
  step: ServeStep;
  host: string;
  scratchUrl: string;
  bufferLimit: number;
  partitionSize: number;
  firstEpoch: number;
  isRecovering: boolean;
  notice(message: string): void;
}

/** A task: rows, or with no table the end of its epoch. */
export interface Load {
  task: number;
  epoch: number;
  oldestTask: number;
  table?: Table;
  keys?: Uint32Array;
  /** The hub wants the next task or, with `isUnwanted`, none ever again. */
  onAbsorbed: (isUnwanted: boolean) => void;
  onServed: (rows: number) => void;
}

interface OpenTask {
  onServed: Load["onServed"];
  rowsLeft: number;
  isRetired?: boolean;
  done: Deferred<void>;
}

interface Guest {
  seat: Seat;
  peer?: Peer;
  isWelcomed: boolean;
  /** Counted in ticks and not by the clock, so that a hub that was itself frozen blames nobody. */
  silentSeconds: number;
  departure?: "saving" | "saved";
}

/** The I/O around a dealer: it takes tasks from the engine, and sends their rows to consumers. */
export class Hub implements PeerHandler {
  readonly #options: HubOptions;
  readonly #dealer: Dealer;
  readonly #guests: Guest[];
  readonly #joined = new Map<Peer, Guest>();
  readonly #tasks = new Map<number, OpenTask>();
  /** The newest task, until the dealer has it, and until the dealer wants another. */
  #arriving?: Load;
  #absorbing?: Load;
  #listener?: Listener;
  #ticker?: NodeJS.Timeout;
  #due?: NodeJS.Immediate;
  #heldBackSeconds = 0;
  #ended?: { reason: unknown };

  constructor(options: HubOptions) {
    const { step, bufferLimit, partitionSize, firstEpoch, isRecovering } = options;
    this.#options = options;
    this.#dealer = new Dealer({
      ...step.serve,
      stage: step.name,
      firstEpoch,
      isRecovering,
      stockBytes: Math.min(MAX_STOCK_BYTES, partitionSize),
      reserveBytes: Math.min(MAX_RESERVE_BYTES, bufferLimit) / step.serve.consumers,
      onRetired: (task, rows, wereServed) => this.#retire(task, rows, wereServed),
    });
    this.#guests = this.#dealer.seats.map((seat) => ({ seat, isWelcomed: false, silentSeconds: 0 }));
  }

  async start(): Promise<Pick<Listener, "port" | "key">> {
    const { host, isRecovering } = this.#options;
    if (isRecovering) await this.#loadDepartures();
    const { port, key } = (this.#listener = await listen(host, this));
    const seconds = Math.min(1, this.#timeoutSeconds / 4);
    this.#ticker = setInterval(() => this.#tick(seconds), seconds * 1000);
    return { port, key };
  }

  /** Resolves when consumers have finished with the task. Call it again only after its `onAbsorbed`. */
  async serve(load: Load): Promise<void> {
    if (this.#ended) throw this.#ended.reason;
    const done = deferred();
    this.#tasks.set(load.task, { onServed: load.onServed, rowsLeft: load.table?.numRows ?? 0, done });
    this.#dealer.oldestTask = load.oldestTask;
    this.#arriving = this.#absorbing = load;
    this.#advance();
    return done.promise;
  }

  /** Ends every task with `reason`. After a `JobError` consumers give up; otherwise they look for the next hub. */
  end(reason: unknown): void {
    if (this.#ended) return;
    this.#ended = { reason };
    clearInterval(this.#ticker);
    if (reason instanceof JobError)
      for (const peer of this.#joined.keys()) peer.dismiss({ kind: "error", failure: toFailure(reason) });
    this.#listener?.close();
    for (const { done } of this.#tasks.values()) done.reject(reason);
  }

  onMessage(peer: Peer, message: ConsumerMessage): void {
    const guest = this.#joined.get(peer);
    if (guest) guest.silentSeconds = 0;
    if (message.kind === "join" && !guest) this.#join(peer, message);
    else if (message.kind === "ack" && guest) guest.seat.ack(message.place);
    else if (message.kind === "stop" && guest) this.#dealer.stop(guest.seat);
    else return;
    // Ranks that synchronise speak at the same moment, and one pass serves them all.
    this.#due ??= setImmediate(() => this.#advance());
  }

  onClose(peer: Peer): void {
    const guest = this.#joined.get(peer);
    if (!guest) return;
    this.#joined.delete(peer);
    guest.peer = undefined;
    guest.seat.window = 0;
  }

  get #timeoutSeconds(): number {
    return this.#options.step.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS;
  }

  #join(peer: Peer, { rank, prefetch, progress }: ConsumerMessage & { kind: "join" }): void {
    const refuse = (whom: Peer, reason: string, message: string) =>
      whom.dismiss({ kind: "error", failure: { reason, message } });
    const guest = this.#guests[rank];
    if (!guest) {
      const ranks = `${count(this.#guests.length, "consumer")}, with ranks from 0 to ${this.#guests.length - 1}`;
      return refuse(
        peer,
        "InvalidRank",
        `There is no rank ${rank}: the job serves ${ranks}. Raise serve.consumers.`,
      );
    }
    if (guest.peer) {
      refuse(
        guest.peer,
        "ConsumerReplaced",
        `Another consumer has joined as rank ${rank}. Give each its own rank.`,
      );
      this.#joined.delete(guest.peer);
    }
    Object.assign(guest, { peer, isWelcomed: false, silentSeconds: 0 });
    this.#joined.set(peer, guest);
    if (!guest.departure) this.#dealer.join(guest.seat, Math.min(prefetch, MAX_PREFETCH) + 1, progress);
  }

  #advance(): void {
    clearImmediate(this.#due);
    this.#due = undefined;
    if (this.#ended) return;
    try {
      this.#deal();
    } catch (error) {
      this.end(error);
    }
  }

  #deal(): void {
    const dealer = this.#dealer;
    dealer.deal();
    if (!dealer.isOpen) return;
    if (this.#arriving) {
      const { task, epoch, table, keys } = this.#arriving;
      this.#arriving = undefined;
      if (table) dealer.add(task, epoch, table, keys);
      else dealer.endEpoch(task, epoch);
      dealer.deal();
    }
    for (const guest of this.#guests) this.#attend(guest);
    const isUnwanted = dealer.seats.every(({ isStopped }) => isStopped);
    if (
      this.#absorbing &&
      (isUnwanted || dealer.isHungry || this.#tasks.get(this.#absorbing.task)!.isRetired)
    ) {
      this.#absorbing.onAbsorbed(isUnwanted);
      this.#absorbing = undefined;
    }
    if (isUnwanted) for (const open of this.#tasks.values()) open.isRetired = true;
    this.#finishTasks();
  }

  #attend(guest: Guest): void {
    const { seat, peer } = guest;
    const { epochs } = this.#options.step.serve;
    if (!guest.departure && (seat.isStopped || seat.place.epoch >= epochs)) void this.#saveDeparture(guest);
    if (!peer) return;
    if (!guest.isWelcomed) {
      const progress = progressOf(seat);
      if (guest.departure) progress.place = { epoch: epochs, rows: 0 };
      peer.send({ kind: "welcome", epochs, progress });
      guest.isWelcomed = true;
    }
    if (guest.departure === "saved") return peer.dismiss({ kind: "bye" });
    for (let parcel = seat.nextToSend(); parcel; parcel = seat.nextToSend()) {
      const head = { place: parcel.place, receipt: parcel.receipt, oldestTask: this.#dealer.oldestTask };
      if ("table" in parcel) peer.send({ kind: "batch", ...head }, toIpc(parcel.table));
      else {
        const { leftoverRows } = parcel;
        peer.send({ kind: "epochEnd", ...head, leftoverRows });
        if (leftoverRows > 0 && seat.rank === 0)
          this.#options.notice(`Equal shares leave ${count(leftoverRows, "row")} of an epoch over.`);
      }
    }
  }

  async #loadDepartures(): Promise<void> {
    for (const departure of await loadDepartures(this.#options.scratchUrl)) {
      const guest = this.#guests[departure.rank]!;
      if (guest.seat.isKnown) continue;
      this.#dealer.join(guest.seat, 0, departure);
      if (departure.isStopped) this.#dealer.stop(guest.seat);
      guest.departure = "saved";
    }
    this.#advance();
  }

  async #saveDeparture(guest: Guest): Promise<void> {
    const { rank, isStopped } = guest.seat;
    guest.departure = "saving";
    try {
      await saveDeparture(this.#options.scratchUrl, { rank, isStopped, ...progressOf(guest.seat) });
      guest.departure = "saved";
      this.#advance();
    } catch (error) {
      this.end(error);
    }
  }

  #retire(task: number, rows: number, wereServed: boolean): void {
    const open = this.#tasks.get(task);
    if (!open) return;
    if (wereServed) open.onServed(rows);
    open.rowsLeft -= rows;
    open.isRetired = open.rowsLeft === 0;
  }

  /** The job ends with its last task, which must therefore wait for the goodbyes. */
  #finishTasks(): void {
    if (this.#guests.some(({ departure }) => departure === "saving")) return;
    for (const [task, { isRetired, done }] of this.#tasks) {
      if (!isRetired) continue;
      this.#tasks.delete(task);
      done.resolve();
    }
  }

  #tick(seconds: number): void {
    for (const peer of this.#joined.keys()) peer.send({ kind: "ping" });
    // A hub that has lost its driver serves on for a while, and a consumer may leave it after this one has begun.
    if (this.#options.isRecovering && !this.#dealer.isOpen)
      this.#loadDepartures().catch((error: unknown) => this.end(error));
    const awaited = this.#guests.filter(({ departure }) => !departure);
    for (const guest of awaited) guest.silentSeconds += seconds;
    const lost = awaited.find(({ silentSeconds }) => silentSeconds > this.#timeoutSeconds);
    if (lost) return this.end(this.#lostError(lost));
    const before = this.#heldBackSeconds;
    this.#heldBackSeconds = this.#dealer.isHeldBack ? before + seconds : 0;
    if (before < HELD_BACK_NOTICE_SECONDS && this.#heldBackSeconds >= HELD_BACK_NOTICE_SECONDS) {
      const slowest = awaited.find(({ seat }) => seat.acked === 0)?.seat.rank;
      this.#options.notice(
        `Rank ${slowest} has fallen a whole reserve behind. With equal shares, the others wait for it.`,
      );
    }
  }

  #lostError({ seat, peer }: Guest): JobError {
    const what = peer ? "has been silent" : seat.isKnown ? "has been gone" : "has not connected";
    return new JobError(
      "ConsumerLost",
      `Stage "${this.#options.step.name}": the consumer of rank ${seat.rank} ${what} for ${this.#timeoutSeconds} s. ` +
        "Restart it sooner or raise the stage's timeoutSeconds. A consumer that wants no more rows should call stop().",
    );
  }
}

function progressOf({ place, receipts, parcels, acked }: Seat): Progress {
  return { place, receipts: [...receipts, ...parcels.slice(0, acked).map(({ receipt }) => receipt)] };
}
