import assert from "node:assert/strict";
import { makeVector, Table } from "apache-arrow";
import type { Attempt } from "../../../runtime/protocol/work.ts";
import type { ConsumerMessage } from "../../../runtime/serve/protocol.ts";
import type { ConsumerState } from "../../../runtime/serve/server/consumer-state.ts";
import { SplitCoordinator } from "../../../runtime/serve/server/split-coordinator.ts";
import type { SimAttempt } from "../attempt.ts";
import { hash } from "../clock.ts";
import type { SimExecutor } from "../executor.ts";
import type { World } from "../world.ts";
import type { Peer } from "./consumer.ts";
import type { Serving } from "./serving.ts";

const TICK_SECONDS = 1;

interface OpenTask {
  attempt: SimAttempt;
  rows: number[];
  rowsLeft: number;
  isRetired?: boolean;
}

interface Session {
  consumer: ConsumerState;
  peer?: Peer;
  isWelcomed?: boolean;
  finalSave?: "saving" | "saved";
}

/** Does what runtime/serve/server/server.ts does around the real coordinator, on the virtual clock. */
export class SimServer {
  isEnded = false;
  readonly #world: World;
  readonly #serving: Serving;
  readonly #executor: SimExecutor;
  readonly #coordinator: SplitCoordinator;
  readonly #sessions: Session[];
  readonly #tasks = new Map<number, OpenTask>();
  /** The newest task, until the coordinator has it, and until the coordinator wants another. */
  #unbuffered?: OpenTask;
  #unabsorbed?: OpenTask;
  #newestTask = -1;

  constructor(world: World, executor: SimExecutor, first: Attempt) {
    const serving = (this.#serving = world.serving!);
    const isRecovering = !first.serving!.isFirst;
    this.#world = world;
    this.#executor = executor;
    this.#coordinator = new SplitCoordinator({
      ...serving.spec,
      stage: "serve",
      firstEpoch: first.epoch ?? 0,
      isRecovering,
      readyBytes: world.plan.partitionSize,
      maxLeadBytes: world.plan.bufferLimit / serving.spec.consumers,
      onRetired: (task, rows) => {
        const open = this.#tasks.get(task);
        if (open) open.isRetired = (open.rowsLeft -= rows) === 0;
      },
    });
    this.#sessions = this.#coordinator.consumers.map((consumer) => ({ consumer }));
    if (isRecovering) this.#loadFinalProgress();
    const port = serving.servers.push(this) - 1;
    executor.report({ kind: "listening", attempt: first.id, host: executor.name, port, key: "" });
  }

  /** The attempt pauses until consumers have finished with its rows. An attempt with none ends an epoch. */
  *serve(attempt: SimAttempt, rows: number[]): Generator<number | "credit"> {
    const { task, serving } = attempt.spec;
    if (this.isEnded) attempt.fail({ type: "aborted" });
    else {
      assert(!this.#unabsorbed, "a server was given a task before it had absorbed the last");
      assert(task > this.#newestTask, "a server was given its tasks out of order");
      this.#newestTask = task;
      this.#unbuffered = this.#unabsorbed = { attempt, rows, rowsLeft: rows.length };
      this.#tasks.set(task, this.#unbuffered);
      this.#coordinator.oldestTask = serving!.oldestTask;
      this.#world.clock.after(0, () => this.#advance());
    }
    yield "credit";
  }

  /** A server cannot go on without the rows of a task that it was given. */
  onAttemptOver(attempt: SimAttempt): void {
    if (this.#tasks.get(attempt.spec.task)?.attempt === attempt) this.end();
  }

  end(): void {
    if (this.isEnded) return;
    this.isEnded = true;
    for (const { peer } of this.#sessions) peer?.close();
    for (const { attempt } of this.#tasks.values())
      this.#world.clock.after(0, () => attempt.fail({ type: "aborted" }));
  }

  onMessage(peer: Peer, message: ConsumerMessage): void {
    if (this.isEnded) return peer.close();
    const session = this.#sessions[peer.rank]!;
    if (message.kind === "join") {
      session.peer?.close();
      Object.assign(session, { peer, isWelcomed: false });
      if (!session.finalSave)
        this.#coordinator.join(session.consumer, message.prefetch + 1, message.progress);
    } else if (session.peer !== peer) return;
    else if (message.kind === "ack") session.consumer.ack(message.place);
    else if (message.kind === "stop") this.#coordinator.stop(session.consumer);
    this.#advance();
  }

  onClose(peer: Peer): void {
    const session = this.#sessions[peer.rank]!;
    if (session.peer !== peer) return;
    session.peer = undefined;
    session.consumer.window = 0;
  }

  #loadFinalProgress(): void {
    if (this.isEnded || this.#coordinator.isOpen) return;
    for (const saved of this.#serving.finalProgress.values()) {
      const session = this.#sessions[saved.rank]!;
      if (session.consumer.isKnown) continue;
      this.#coordinator.join(session.consumer, 0, structuredClone(saved));
      if (saved.isStopped) this.#coordinator.stop(session.consumer);
      session.finalSave = "saved";
    }
    this.#advance();
    this.#world.clock.after(TICK_SECONDS, () => this.#loadFinalProgress());
  }

  #advance(): void {
    if (this.isEnded) return;
    const coordinator = this.#coordinator;
    coordinator.assign();
    if (!coordinator.isOpen) return;
    if (this.#unbuffered) this.#add(this.#unbuffered);
    this.#unbuffered = undefined;
    for (const session of this.#sessions) this.#flush(session);
    const isUnwanted = coordinator.consumers.every(({ isStopped }) => isStopped);
    if (this.#unabsorbed && (isUnwanted || coordinator.needsInput || this.#unabsorbed.isRetired)) {
      const { attempt } = this.#unabsorbed;
      this.#unabsorbed = undefined;
      attempt.isLast = true;
      if (isUnwanted) this.#executor.report({ kind: "unwanted", attempt: attempt.spec.id });
      this.#executor.report({ kind: "absorbed", attempt: attempt.spec.id });
      this.#executor.moveOn(attempt);
    }
    if (this.#sessions.some(({ finalSave }) => finalSave === "saving")) return;
    for (const [task, { attempt, isRetired }] of this.#tasks) {
      if (!isRetired && !isUnwanted) continue;
      this.#tasks.delete(task);
      attempt.onCredit();
    }
  }

  #add({ attempt, rows }: OpenTask): void {
    const { task, epoch = 0, inputs } = attempt.spec;
    if (inputs.length === 0) this.#coordinator.endEpoch(task, epoch);
    else {
      const keys = Uint32Array.from(rows.flatMap((row) => [hash(row, epoch, 0), hash(row, epoch, 1)]));
      const table = new Table({ row: makeVector(Float64Array.from(rows)) });
      this.#coordinator.add(task, epoch, table, this.#serving.spec.shuffle && keys);
    }
    this.#coordinator.assign();
  }

  #flush(session: Session): void {
    const { consumer, peer } = session;
    const { epochs } = this.#serving.spec;
    this.#serving.consumers[consumer.rank]!.noteAssigned(consumer.batches);
    if (!session.finalSave && (consumer.isStopped || consumer.place.epoch >= epochs))
      this.#saveFinalProgress(session);
    if (!peer) return;
    if (!session.isWelcomed) {
      const progress = consumer.progress();
      if (session.finalSave) progress.place = { epoch: epochs, rows: 0 };
      peer.send({ kind: "welcome", progress });
      session.isWelcomed = true;
    }
    if (session.finalSave === "saved") return peer.send({ kind: "bye" });
    for (let batch = consumer.nextToSend(); batch; batch = consumer.nextToSend())
      peer.send({ kind: "batch", batch, oldestTask: this.#coordinator.oldestTask });
  }

  /** The write may land after the server has ended. */
  #saveFinalProgress(session: Session): void {
    const { rank, isStopped } = session.consumer;
    const saved = { rank, isStopped, ...session.consumer.progress() };
    session.finalSave = "saving";
    this.#world.clock.after(this.#world.delay(), () => {
      if (this.isEnded && this.#world.random() < 0.5) return;
      this.#serving.finalProgress.set(rank, saved);
      session.finalSave = "saved";
      this.#advance();
    });
  }
}
