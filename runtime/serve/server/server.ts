// The batch server runs in the worker of a `serve` stage. It takes tasks from the engine and sends their rows to
// consumers. The split coordinator makes the decisions, and this file does the I/O and keeps the time-outs.

import type { Table } from "apache-arrow";
import { toIpc } from "../../data/ipc/ipc.ts";
import type { ServeStep } from "../../protocol/plan.ts";
import { type Deferred, deferred } from "../../support/async.ts";
import { JobError, toFailure } from "../../support/errors.ts";
import { count, MiB } from "../../support/units.ts";
import { type ConsumerMessage, DEFAULT_TIMEOUT_SECONDS } from "../protocol.ts";
import type { ConsumerState } from "./consumer-state.ts";
import { loadFinalProgress, saveFinalProgress } from "./final-progress.ts";
import { listen, type Listener, type Peer, type PeerHandler } from "./listener.ts";
import { SplitCoordinator } from "./split-coordinator.ts";

const MAX_READY_BYTES = 32 * MiB;
/** Shared by all the consumers. */
const MAX_LEAD_BYTES = 256 * MiB;
const MAX_PREFETCH = 1024;
const STRAGGLER_NOTICE_SECONDS = 30;

interface ServerOptions {
  step: ServeStep;
  host: string;
  scratchUrl: string;
  bufferLimit: number;
  partitionSize: number;
  firstEpoch: number;
  isRecovering: boolean;
  notice(message: string): void;
}

/** The rows of a task. A task with no table ends its epoch. */
interface ServeTask {
  task: number;
  epoch: number;
  oldestTask: number;
  table?: Table;
  keys?: Uint32Array;
  /** The server is ready for the next task. With `isUnwanted`, every consumer has stopped and it needs no more. */
  onAbsorbed: (isUnwanted: boolean) => void;
  onServed: (rows: number) => void;
}

interface OpenTask {
  onServed: ServeTask["onServed"];
  rowsLeft: number;
  isRetired?: boolean;
  done: Deferred<void>;
}

/** The connection state of one rank. */
interface Session {
  consumer: ConsumerState;
  peer?: Peer;
  isWelcomed: boolean;
  /** Counted in ticks and not by the clock, so that a pause of the server itself does not time a consumer out. */
  silentSeconds: number;
  /** Set once the consumer has finished or stopped, when its final progress is stored. */
  finalSave?: "saving" | "saved";
}

export class BatchServer implements PeerHandler {
  readonly #options: ServerOptions;
  readonly #coordinator: SplitCoordinator;
  readonly #sessions: Session[];
  readonly #joined = new Map<Peer, Session>();
  readonly #tasks = new Map<number, OpenTask>();
  /** The newest task, until its rows are added to the coordinator. */
  #unbuffered?: ServeTask;
  /** The newest task, until its `onAbsorbed` is called. */
  #unabsorbed?: ServeTask;
  #listener?: Listener;
  #ticker?: NodeJS.Timeout;
  #due?: NodeJS.Immediate;
  #waitingSeconds = 0;
  #ended?: { reason: unknown };

  constructor(options: ServerOptions) {
    const { step, bufferLimit, partitionSize, firstEpoch, isRecovering } = options;
    this.#options = options;
    this.#coordinator = new SplitCoordinator({
      ...step.serve,
      stage: step.name,
      firstEpoch,
      isRecovering,
      readyBytes: Math.min(MAX_READY_BYTES, partitionSize),
      maxLeadBytes: Math.min(MAX_LEAD_BYTES, bufferLimit) / step.serve.consumers,
      onRetired: (task, rows, wereServed) => this.#retire(task, rows, wereServed),
    });
    this.#sessions = this.#coordinator.consumers.map((consumer) => ({
      consumer,
      isWelcomed: false,
      silentSeconds: 0,
    }));
  }

  async start(): Promise<Pick<Listener, "port" | "key">> {
    const { host, isRecovering } = this.#options;
    if (isRecovering) await this.#loadFinalProgress();
    const { port, key } = (this.#listener = await listen(host, this));
    const seconds = Math.min(1, this.#timeoutSeconds / 4);
    this.#ticker = setInterval(() => this.#tick(seconds), seconds * 1000);
    return { port, key };
  }

  /** Resolves when consumers have finished with the task. Call it again only after its `onAbsorbed`. */
  async serve(input: ServeTask): Promise<void> {
    if (this.#ended) throw this.#ended.reason;
    const done = deferred();
    this.#tasks.set(input.task, { onServed: input.onServed, rowsLeft: input.table?.numRows ?? 0, done });
    this.#coordinator.oldestTask = input.oldestTask;
    this.#unbuffered = this.#unabsorbed = input;
    this.#advance();
    return done.promise;
  }

  /** Ends every task with `reason`. After a `JobError` consumers give up; otherwise they look for the next server. */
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
    const session = this.#joined.get(peer);
    if (session) session.silentSeconds = 0;
    if (message.kind === "join" && !session) this.#join(peer, message);
    else if (message.kind === "ack" && session) session.consumer.ack(message.place);
    else if (message.kind === "stop" && session) this.#coordinator.stop(session.consumer);
    else return;
    // Synchronised ranks send their messages at the same moment, so one pass handles them all.
    this.#due ??= setImmediate(() => this.#advance());
  }

  onClose(peer: Peer): void {
    const session = this.#joined.get(peer);
    if (!session) return;
    this.#joined.delete(peer);
    session.peer = undefined;
    session.consumer.window = 0;
  }

  get #timeoutSeconds(): number {
    return this.#options.step.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS;
  }

  #join(peer: Peer, { rank, prefetch, progress }: ConsumerMessage & { kind: "join" }): void {
    const refuse = (target: Peer, reason: string, message: string) =>
      target.dismiss({ kind: "error", failure: { reason, message } });
    const session = this.#sessions[rank];
    if (!session) {
      const ranks = `${count(this.#sessions.length, "consumer")}, with ranks from 0 to ${this.#sessions.length - 1}`;
      return refuse(
        peer,
        "InvalidRank",
        `There is no rank ${rank}: the job serves ${ranks}. Raise serve.consumers.`,
      );
    }
    if (session.peer) {
      refuse(
        session.peer,
        "ConsumerReplaced",
        `Another consumer has joined as rank ${rank}. Give each its own rank.`,
      );
      this.#joined.delete(session.peer);
    }
    Object.assign(session, { peer, isWelcomed: false, silentSeconds: 0 });
    this.#joined.set(peer, session);
    if (!session.finalSave)
      this.#coordinator.join(session.consumer, Math.min(prefetch, MAX_PREFETCH) + 1, progress);
  }

  #advance(): void {
    clearImmediate(this.#due);
    this.#due = undefined;
    if (this.#ended) return;
    try {
      this.#assign();
    } catch (error) {
      this.end(error);
    }
  }

  #assign(): void {
    const coordinator = this.#coordinator;
    coordinator.assign();
    if (!coordinator.isOpen) return;
    if (this.#unbuffered) {
      const { task, epoch, table, keys } = this.#unbuffered;
      this.#unbuffered = undefined;
      if (table) coordinator.add(task, epoch, table, keys);
      else coordinator.endEpoch(task, epoch);
      coordinator.assign();
    }
    for (const session of this.#sessions) this.#flush(session);
    const isUnwanted = coordinator.consumers.every(({ isStopped }) => isStopped);
    if (
      this.#unabsorbed &&
      (isUnwanted || coordinator.needsInput || this.#tasks.get(this.#unabsorbed.task)!.isRetired)
    ) {
      this.#unabsorbed.onAbsorbed(isUnwanted);
      this.#unabsorbed = undefined;
    }
    if (isUnwanted) for (const open of this.#tasks.values()) open.isRetired = true;
    this.#finishTasks();
  }

  #flush(session: Session): void {
    const { consumer, peer } = session;
    const { epochs } = this.#options.step.serve;
    if (!session.finalSave && (consumer.isStopped || consumer.place.epoch >= epochs))
      void this.#saveFinalProgress(session);
    if (!peer) return;
    if (!session.isWelcomed) {
      const progress = consumer.progress();
      if (session.finalSave) progress.place = { epoch: epochs, rows: 0 };
      peer.send({ kind: "welcome", epochs, progress });
      session.isWelcomed = true;
    }
    if (session.finalSave === "saved") return peer.dismiss({ kind: "bye" });
    for (let batch = consumer.nextToSend(); batch; batch = consumer.nextToSend()) {
      const head = { place: batch.place, receipt: batch.receipt, oldestTask: this.#coordinator.oldestTask };
      if ("table" in batch) peer.send({ kind: "batch", ...head }, toIpc(batch.table));
      else {
        const { leftoverRows } = batch;
        peer.send({ kind: "epochEnd", ...head, leftoverRows });
        if (leftoverRows > 0 && consumer.rank === 0)
          this.#options.notice(`Equal shares leave ${count(leftoverRows, "row")} of an epoch over.`);
      }
    }
  }

  async #loadFinalProgress(): Promise<void> {
    for (const saved of await loadFinalProgress(this.#options.scratchUrl)) {
      const session = this.#sessions[saved.rank]!;
      if (session.consumer.isKnown) continue;
      this.#coordinator.join(session.consumer, 0, saved);
      if (saved.isStopped) this.#coordinator.stop(session.consumer);
      session.finalSave = "saved";
    }
    this.#advance();
  }

  async #saveFinalProgress(session: Session): Promise<void> {
    const { rank, isStopped } = session.consumer;
    session.finalSave = "saving";
    try {
      await saveFinalProgress(this.#options.scratchUrl, { rank, isStopped, ...session.consumer.progress() });
      session.finalSave = "saved";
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

  /** The job ends with its last task, so tasks wait until each final progress is stored. */
  #finishTasks(): void {
    if (this.#sessions.some(({ finalSave }) => finalSave === "saving")) return;
    for (const [task, { isRetired, done }] of this.#tasks) {
      if (!isRetired) continue;
      this.#tasks.delete(task);
      done.resolve();
    }
  }

  #tick(seconds: number): void {
    for (const peer of this.#joined.keys()) peer.send({ kind: "ping" });
    // A server that has lost its driver serves on for a while, and a consumer may leave it after this one has begun.
    if (this.#options.isRecovering && !this.#coordinator.isOpen)
      this.#loadFinalProgress().catch((error: unknown) => this.end(error));
    const awaited = this.#sessions.filter(({ finalSave }) => !finalSave);
    for (const session of awaited) session.silentSeconds += seconds;
    const lost = awaited.find(({ silentSeconds }) => silentSeconds > this.#timeoutSeconds);
    if (lost) return this.end(this.#lostError(lost));
    const before = this.#waitingSeconds;
    this.#waitingSeconds = this.#coordinator.isWaitingForSlowest ? before + seconds : 0;
    if (before < STRAGGLER_NOTICE_SECONDS && this.#waitingSeconds >= STRAGGLER_NOTICE_SECONDS) {
      const slowest = awaited.find(({ consumer }) => consumer.acked === 0)?.consumer.rank;
      this.#options.notice(
        `Rank ${slowest} has fallen too far behind. With equal shares, the others wait for it.`,
      );
    }
  }

  #lostError({ consumer, peer }: Session): JobError {
    const what = peer ? "has been silent" : consumer.isKnown ? "has been gone" : "has not connected";
    return new JobError(
      "ConsumerLost",
      `Stage "${this.#options.step.name}": the consumer of rank ${consumer.rank} ${what} for ${this.#timeoutSeconds} s. ` +
        "Restart it sooner or raise the stage's timeoutSeconds. A consumer that wants no more rows should call stop().",
    );
  }
}
