import assert from "node:assert/strict";
import { makeVector, Table } from "apache-arrow";
import type { Attempt } from "../../../runtime/protocol/work.ts";
import type { ConsumerMessage, Progress } from "../../../runtime/serve/protocol.ts";
import type { Seat } from "../../../runtime/serve/server/consumer-state.ts";
import { Dealer } from "../../../runtime/serve/server/split-coordinator.ts";
import type { SimAttempt } from "../attempt.ts";
import { hash } from "../clock.ts";
import type { SimExecutor } from "../executor.ts";
import type { World } from "../world.ts";
import type { Connection } from "./consumer.ts";
import type { Serving } from "./serving.ts";

const TICK_SECONDS = 1;

interface OpenTask {
  attempt: SimAttempt;
  rows: number[];
  rowsLeft: number;
  isRetired?: boolean;
}

interface Guest {
  seat: Seat;
  peer?: Connection;
  isWelcomed?: boolean;
  departure?: "saving" | "saved";
}

/** Does what runtime/serve/hub.ts does around the real dealer, on the virtual clock. */
export class SimHub {
  isEnded = false;
  readonly #world: World;
  readonly #serving: Serving;
  readonly #executor: SimExecutor;
  readonly #dealer: Dealer;
  readonly #guests: Guest[];
  readonly #tasks = new Map<number, OpenTask>();
  /** The newest task, until the dealer has it, and until the dealer wants another. */
  #arriving?: OpenTask;
  #absorbing?: OpenTask;
  #newestTask = -1;

  constructor(world: World, executor: SimExecutor, first: Attempt) {
    const serving = (this.#serving = world.serving!);
    const isRecovering = !first.serving!.isFirst;
    this.#world = world;
    this.#executor = executor;
    this.#dealer = new Dealer({
      ...serving.spec,
      stage: "serve",
      firstEpoch: first.epoch ?? 0,
      isRecovering,
      stockBytes: world.plan.partitionSize,
      reserveBytes: world.plan.bufferLimit / serving.spec.consumers,
      onRetired: (task, rows) => {
        const open = this.#tasks.get(task);
        if (open) open.isRetired = (open.rowsLeft -= rows) === 0;
      },
    });
    this.#guests = this.#dealer.seats.map((seat) => ({ seat }));
    if (isRecovering) this.#loadDepartures();
    const port = serving.hubs.push(this) - 1;
    executor.report({ kind: "listening", attempt: first.id, host: executor.name, port, key: "" });
  }

  /** The attempt pauses until consumers have finished with its rows. An attempt with none ends an epoch. */
  *serve(attempt: SimAttempt, rows: number[]): Generator<number | "credit"> {
    const { task, serving } = attempt.spec;
    if (this.isEnded) attempt.fail({ type: "aborted" });
    else {
      assert(!this.#absorbing, "a hub was given a task before it had absorbed the last");
      assert(task > this.#newestTask, "a hub was given its tasks out of order");
      this.#newestTask = task;
      this.#arriving = this.#absorbing = { attempt, rows, rowsLeft: rows.length };
      this.#tasks.set(task, this.#arriving);
      this.#dealer.oldestTask = serving!.oldestTask;
      this.#world.clock.after(0, () => this.#advance());
    }
    yield "credit";
  }

  /** A hub cannot go on without the rows of a task that it was given. */
  onAttemptOver(attempt: SimAttempt): void {
    if (this.#tasks.get(attempt.spec.task)?.attempt === attempt) this.end();
  }

  end(): void {
    if (this.isEnded) return;
    this.isEnded = true;
    for (const { peer } of this.#guests) peer?.close();
    for (const { attempt } of this.#tasks.values())
      this.#world.clock.after(0, () => attempt.fail({ type: "aborted" }));
  }

  onMessage(peer: Connection, message: ConsumerMessage): void {
    if (this.isEnded) return peer.close();
    const guest = this.#guests[peer.rank]!;
    if (message.kind === "join") {
      guest.peer?.close();
      Object.assign(guest, { peer, isWelcomed: false });
      if (!guest.departure) this.#dealer.join(guest.seat, message.prefetch + 1, message.progress);
    } else if (guest.peer !== peer) return;
    else if (message.kind === "ack") guest.seat.ack(message.place);
    else if (message.kind === "stop") this.#dealer.stop(guest.seat);
    this.#advance();
  }

  onClose(peer: Connection): void {
    const guest = this.#guests[peer.rank]!;
    if (guest.peer !== peer) return;
    guest.peer = undefined;
    guest.seat.window = 0;
  }

  #loadDepartures(): void {
    if (this.isEnded || this.#dealer.isOpen) return;
    for (const departure of this.#serving.departures.values()) {
      const guest = this.#guests[departure.rank]!;
      if (guest.seat.isKnown) continue;
      this.#dealer.join(guest.seat, 0, structuredClone(departure));
      if (departure.isStopped) this.#dealer.stop(guest.seat);
      guest.departure = "saved";
    }
    this.#advance();
    this.#world.clock.after(TICK_SECONDS, () => this.#loadDepartures());
  }

  #advance(): void {
    if (this.isEnded) return;
    const dealer = this.#dealer;
    dealer.deal();
    if (!dealer.isOpen) return;
    if (this.#arriving) this.#add(this.#arriving);
    this.#arriving = undefined;
    for (const guest of this.#guests) this.#attend(guest);
    const isUnwanted = dealer.seats.every(({ isStopped }) => isStopped);
    if (this.#absorbing && (isUnwanted || dealer.isHungry || this.#absorbing.isRetired)) {
      const { attempt } = this.#absorbing;
      this.#absorbing = undefined;
      attempt.isLast = true;
      if (isUnwanted) this.#executor.report({ kind: "unwanted", attempt: attempt.spec.id });
      this.#executor.report({ kind: "absorbed", attempt: attempt.spec.id });
      this.#executor.moveOn(attempt);
    }
    if (this.#guests.some(({ departure }) => departure === "saving")) return;
    for (const [task, { attempt, isRetired }] of this.#tasks) {
      if (!isRetired && !isUnwanted) continue;
      this.#tasks.delete(task);
      attempt.onCredit();
    }
  }

  #add({ attempt, rows }: OpenTask): void {
    const { task, epoch = 0, inputs } = attempt.spec;
    if (inputs.length === 0) this.#dealer.endEpoch(task, epoch);
    else {
      const keys = Uint32Array.from(rows.flatMap((row) => [hash(row, epoch, 0), hash(row, epoch, 1)]));
      const table = new Table({ row: makeVector(Float64Array.from(rows)) });
      this.#dealer.add(task, epoch, table, this.#serving.spec.shuffle && keys);
    }
    this.#dealer.deal();
  }

  #attend(guest: Guest): void {
    const { seat, peer } = guest;
    const { epochs } = this.#serving.spec;
    this.#serving.consumers[seat.rank]!.noteDealt(seat.parcels);
    if (!guest.departure && (seat.isStopped || seat.place.epoch >= epochs)) this.#saveDeparture(guest);
    if (!peer) return;
    if (!guest.isWelcomed) {
      const progress = progressOf(seat);
      if (guest.departure) progress.place = { epoch: epochs, rows: 0 };
      peer.send({ kind: "welcome", progress });
      guest.isWelcomed = true;
    }
    if (guest.departure === "saved") return peer.send({ kind: "bye" });
    for (let parcel = seat.nextToSend(); parcel; parcel = seat.nextToSend())
      peer.send({ kind: "parcel", parcel, oldestTask: this.#dealer.oldestTask });
  }

  /** The write may land after the hub has ended. */
  #saveDeparture(guest: Guest): void {
    const { rank, isStopped } = guest.seat;
    const departure = { rank, isStopped, ...progressOf(guest.seat) };
    guest.departure = "saving";
    this.#world.clock.after(this.#world.delay(), () => {
      if (this.isEnded && this.#world.random() < 0.5) return;
      this.#serving.departures.set(rank, departure);
      guest.departure = "saved";
      this.#advance();
    });
  }
}

function progressOf({ place, receipts, parcels, acked }: Seat): Progress {
  return { place, receipts: [...receipts, ...parcels.slice(0, acked).map(({ receipt }) => receipt)] };
}
