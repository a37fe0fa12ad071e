import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { JobError, messageOf } from "../../support/errors.ts";
import { readFrames, writeFrame } from "../frames.ts";
import {
  type ConsumerMessage,
  type Delivery,
  type ServerAddress,
  type ServerMessage,
  keepReceipt,
  type Progress,
  SERVE_VERSION,
} from "../protocol.ts";
import type { DiscoveryClient } from "./discovery.ts";

const RETRY_MS = 200;
const WARN_MS = 20_000;
/** The server sends a ping every second. */
const MAX_SILENT_SECONDS = 20;

interface ConnectionOptions {
  discovery: DiscoveryClient;
  rank: number;
  prefetch: number;
  timeoutSeconds: number;
  onChange(): void;
}

/** Keeps a consumer connected in the background, through any restart. It never keeps the process alive. */
export class Connection {
  /** Both are known once a server has welcomed the consumer. */
  progress?: Progress;
  epochs = Infinity;
  /** Why nothing more will come. */
  ended?: { reason: unknown };
  readonly #options: ConnectionOptions;
  readonly #closed = new AbortController();
  #inbox: { delivery: Delivery; body: Uint8Array }[] = [];
  #socket?: Socket;
  #isStarted = false;
  #isStopping = false;
  #contactAt = 0;

  constructor(options: ConnectionOptions) {
    this.#options = options;
  }

  start(): void {
    if (!this.#isStarted) void this.#run();
    this.#isStarted = true;
  }

  async #run(): Promise<void> {
    this.#contactAt = performance.now();
    let warnedOf: number | undefined;
    const { discovery, timeoutSeconds } = this.#options;
    while (!this.ended) {
      try {
        const server = await discovery.locate(this.#closed.signal);
        if (server) await this.#connect(server);
        else this.#contactAt = performance.now();
      } catch (error) {
        if (error instanceof JobError || this.ended) return this.end(error);
        if (performance.now() - this.#contactAt > timeoutSeconds * 1000) {
          const cause = `The job has been out of reach for ${timeoutSeconds} s (${messageOf(error)}).`;
          return this.end(
            new JobError("JobUnreachable", `${cause} See whether it runs, or raise timeoutSeconds.`),
          );
        }
        if (performance.now() - this.#contactAt > WARN_MS && warnedOf !== this.#contactAt) {
          warnedOf = this.#contactAt;
          process.emitWarning(`Waiting for the Headrace job, which is out of reach (${messageOf(error)}).`);
        }
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
  }

  /** The next delivery. Once taken, it counts as received, and no later server sends it again. */
  take(): { delivery: Delivery; body: Uint8Array } | undefined {
    const taken = this.#inbox.shift();
    if (!taken) return undefined;
    const { place, receipt, oldestTask } = taken.delivery;
    this.progress!.place = place;
    keepReceipt(this.progress!.receipts, receipt, oldestTask);
    return taken;
  }

  /** The consumer has finished with all that it has taken. */
  ack(): void {
    if (this.progress) this.#send({ kind: "ack", place: this.progress.place });
  }

  stop(): void {
    this.#isStopping = true;
    this.ack();
    this.#send({ kind: "stop" });
  }

  end(reason: unknown): void {
    this.ended ??= { reason };
    this.#inbox = [];
    this.#closed.abort();
    this.#socket?.destroySoon();
    this.#options.onChange();
  }

  #send(message: ConsumerMessage): void {
    if (this.#socket) writeFrame(this.#socket, message);
  }

  /** Throws when the connection ends. */
  async #connect({ host, port, key }: ServerAddress): Promise<never> {
    const { rank, prefetch } = this.#options;
    this.#closed.signal.throwIfAborted();
    const socket = (this.#socket = connect({ host, port, noDelay: true }).unref());
    let silentSeconds = 0;
    const watch = setInterval(() => ++silentSeconds > MAX_SILENT_SECONDS && socket.destroy(), 1000).unref();
    socket.on("data", () => (silentSeconds = 0));
    readFrames(
      socket,
      () => Infinity,
      (message, body) => this.#receive(message as ServerMessage, body),
    );
    this.#send({ kind: "hello", version: SERVE_VERSION, key });
    this.#send({ kind: "join", rank, prefetch, progress: this.progress });
    if (this.#isStopping) this.#send({ kind: "stop" });
    let cause = "the connection ended";
    socket.on("error", (error) => (cause = error.message));
    await new Promise((resolve) => socket.on("close", resolve));
    clearInterval(watch);
    // The next server assigns these again, perhaps to another consumer.
    this.#inbox = [];
    throw new Error(`at its executor, ${cause}`);
  }

  #receive(message: ServerMessage, body: Uint8Array): void {
    this.#contactAt = performance.now();
    switch (message.kind) {
      case "ping":
        return this.#send({ kind: "pong" });
      case "error":
        return this.end(new JobError(message.failure.reason, message.failure.message));
      case "bye":
        return this.end(undefined);
      case "welcome":
        this.epochs = message.epochs;
        this.progress = message.progress;
        break;
      default:
        if (!this.ended) this.#inbox.push({ delivery: message, body });
    }
    this.#options.onChange();
  }
}
