import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { storageFor } from "../../../storage/registry.ts";
import type { Logger } from "../../../support/log.ts";
import type { FileSink } from "../layout/paths.ts";
import { type ClaimFile, claimUrl, removeWriter, WRITERS_VERSION } from "./writers.ts";

const DEFAULT_LEASE_SECONDS = 20;
const RENEWALS_PER_LEASE = 8;
/** A store that is down must not delay the job's error. The claim then lapses by itself. */
const STOP_MS = 5000;

/** The run on whose behalf a process writes to sinks. */
export interface Writer {
  job: string;
  run: string;
  /** Names the place of its journal. */
  owner?: string;
  leaseSeconds?: number;
  /** Throws once a newer driver has taken the job over. */
  checkFence?: () => Promise<void>;
  log?: Logger;
}

/** Tells other jobs that a run writes to a sink, and that its driver is alive. */
export class Claim {
  readonly write: FileSink;
  readonly writer: Writer;
  readonly renewalMs: number;
  readonly #leaseSeconds: number;
  #state: ClaimFile["state"];
  #timer?: NodeJS.Timeout;
  #renewing: Promise<void> = Promise.resolve();

  private constructor(write: FileSink, writer: Writer, state: ClaimFile["state"]) {
    this.write = write;
    this.writer = writer;
    this.#state = state;
    this.#leaseSeconds = writer.leaseSeconds ?? DEFAULT_LEASE_SECONDS;
    this.renewalMs = (1000 * this.#leaseSeconds) / RENEWALS_PER_LEASE;
  }

  static async open(
    write: FileSink,
    writer: Writer,
    state: "starting" | "running" = "running",
  ): Promise<Claim> {
    const claim = new Claim(write, writer, state);
    await claim.#store();
    claim.#renewLater();
    return claim;
  }

  /** Others learn of it with the next renewal, which they wait for in any case. */
  markRunning(): void {
    this.#state = "running";
  }

  /** For a run that may be resumed: its files stay, and no job has to wait for its lease to end. */
  async stop(): Promise<void> {
    if (this.#state === "stopped") return;
    const stored = this.#endRenewals().then(() => this.#renew());
    await Promise.race([stored, sleep(STOP_MS, undefined, { ref: false })]);
  }

  /** For a run that is over. Without its commit record, nothing can roll it back. */
  async release(): Promise<void> {
    await this.#endRenewals();
    await removeWriter(this.write, this.writer.run);
  }

  #endRenewals(): Promise<void> {
    this.#state = "stopped";
    clearTimeout(this.#timer);
    return this.#renewing;
  }

  #renewLater(): void {
    if (this.#state === "stopped") return;
    const renew = () => void (this.#renewing = this.#renew().then(() => this.#renewLater()));
    this.#timer = setTimeout(renew, this.renewalMs).unref();
  }

  async #renew(): Promise<void> {
    try {
      await this.writer.checkFence?.();
      await this.#store();
    } catch {
      // The claim lapses, which is safe: a commit checks that it still holds its lock.
    }
  }

  #store(): Promise<void> {
    const { job, run, owner = "" } = this.writer;
    const content: ClaimFile = {
      version: WRITERS_VERSION,
      job,
      run,
      mode: this.write.mode,
      owner,
      host: hostname(),
      state: this.#state,
      renewedAt: Date.now(),
      leaseSeconds: this.#leaseSeconds,
    };
    const url = claimUrl(this.write, run);
    return storageFor(url, this.write.secretName).write(url, Buffer.from(`${JSON.stringify(content)}\n`));
  }
}
