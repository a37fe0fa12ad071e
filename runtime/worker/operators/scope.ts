import { setMaxListeners } from "node:events";
import { setImmediate } from "node:timers/promises";
import type { PhysicalStage } from "../../protocol/plan.ts";
import type { Attempt, RunContext } from "../../protocol/work.ts";
import type { WorkerReport } from "../../protocol/worker-channel.ts";
import { type Deferred, deferred } from "../../support/async.ts";
import type { Watch } from "../failures/call-monitor.ts";
import type { PartitionStore } from "../partitions/store.ts";
import { Checkpoints } from "../resume/checkpoints.ts";
import { SkipLog } from "../skip-log.ts";
import { Meter } from "./meter.ts";

/** How long a task computes before it passes on its rows and lets messages and I/O through. */
export const SLICE_MS = 10;

/** The next attempt may block the thread, so it waits this long for the last write of this one to get under way. */
const HANDOVER_MS = 5;

/** What a worker offers to its attempts. */
export interface Host {
  readonly context: RunContext;
  readonly store: PartitionStore;
  readonly watch: Watch;
  report(...reports: WorkerReport[]): void;
}

/** What the steps of one attempt share. */
export class Scope {
  readonly host: Host;
  readonly attempt: Attempt;
  readonly stage: PhysicalStage;
  readonly meter: Meter;
  readonly checkpoints: Checkpoints;
  readonly skips: SkipLog;
  isStopped = false;
  /** Resolves when the attempt has nothing left to compute, so that the next one may begin. */
  readonly computed = deferred();
  /** Reports to send with the attempt's last one. */
  readonly unsent: WorkerReport[] = [];
  readonly #controller = new AbortController();
  readonly #stopListeners: (() => void)[] = [];
  #credit: Deferred<void> | undefined;
  #lastTurnAt = performance.now();

  constructor(host: Host, attempt: Attempt) {
    this.host = host;
    this.attempt = attempt;
    this.stage = host.context.plan.stages[attempt.stage]!;
    this.meter = new Meter(this.stage.steps.length);
    this.checkpoints = new Checkpoints(this.stage.steps, attempt.from);
    this.skips = new SkipLog(host, attempt.id, this.signal, (error) => this.stop(error));
    setMaxListeners(0, this.signal);
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get isPaused(): boolean {
    return this.#credit !== undefined;
  }

  /** Ends the attempt early. Only the first reason counts. */
  stop(reason: unknown): void {
    if (this.isStopped) return;
    this.isStopped = true;
    this.#controller.abort(reason);
    this.#credit?.reject(reason);
    for (const listener of this.#stopListeners) listener();
  }

  onStop(listener: () => void): void {
    this.#stopListeners.push(listener);
  }

  /** Pauses until the driver has room for an output. */
  async askCredit(bytes: number, last: boolean): Promise<void> {
    this.signal.throwIfAborted();
    const { promise } = (this.#credit = deferred());
    this.host.report({ kind: "needCredit", attempt: this.attempt.id, bytes, last });
    const handover = last ? setTimeout(this.computed.resolve, HANDOVER_MS) : undefined;
    await this.meter.paused.during(() => promise).finally(() => clearTimeout(handover));
  }

  grantCredit(): void {
    this.#credit?.resolve();
    this.#credit = undefined;
  }

  isTurnDue(): boolean {
    return performance.now() - this.#lastTurnAt > SLICE_MS;
  }

  /** Awaited between stretches of work. Throws once the attempt is stopped. */
  async yieldTurn(): Promise<void> {
    if (this.isTurnDue()) {
      await setImmediate();
      this.#lastTurnAt = performance.now();
    }
    if (this.#credit) await this.#credit.promise;
    this.signal.throwIfAborted();
  }
}
