import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { storageFor } from "../../../storage/registry.ts";
import { InvalidJobError } from "../../../support/errors.ts";
import type { Claim, OtherRun, WritingRun } from "../../sink.ts";
import type { FileSinkSpec } from "../layout/paths.ts";
import {
  type ClaimFile,
  claimUrl,
  describeWriter,
  listClaims,
  removeWriter,
  watchClaim,
  WRITERS_VERSION,
} from "./writers.ts";

const DEFAULT_LEASE_SECONDS = 20;
const RENEWALS_PER_LEASE = 8;
/** A store that is down must not delay the job's error. The claim then lapses by itself. */
const STOP_MS = 5000;

/** A claim as a file in the sink, which its driver writes again several times in each lease. */
export class FileClaim implements Claim {
  readonly write: FileSinkSpec;
  readonly writer: WritingRun;
  readonly renewalMs: number;
  readonly #leaseSeconds: number;
  #state: ClaimFile["state"];
  #timer?: NodeJS.Timeout;
  #renewing: Promise<void> = Promise.resolve();

  private constructor(write: FileSinkSpec, writer: WritingRun, state: ClaimFile["state"]) {
    this.write = write;
    this.writer = writer;
    this.#state = state;
    this.#leaseSeconds = writer.leaseSeconds ?? DEFAULT_LEASE_SECONDS;
    this.renewalMs = (1000 * this.#leaseSeconds) / RENEWALS_PER_LEASE;
  }

  static async open(
    write: FileSinkSpec,
    writer: WritingRun,
    state: "starting" | "running" = "running",
  ): Promise<FileClaim> {
    const claim = new FileClaim(write, writer, state);
    await claim.#store();
    claim.#renewLater();
    return claim;
  }

  async admit(replaced?: string): Promise<OtherRun[]> {
    // Each writes its claim before it looks, so of two that start together at least one sees the other.
    const others = (await listClaims(this.write)).filter(
      ({ run }) => run !== this.writer.run && run !== replaced,
    );
    const found = await Promise.all(
      others.map(async (other) => ({ ...other, isOver: await awaitEnd(this, other) })),
    );
    // Others learn of it with the next renewal, which they wait for in any case.
    this.#state = "running";
    return found;
  }

  async stop(): Promise<void> {
    if (this.#state === "stopped") return;
    const stored = this.#endRenewals().then(() => this.#renew());
    await Promise.race([stored, sleep(STOP_MS, undefined, { ref: false })]);
  }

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

/** Whether the other run turns out to have no driver. It throws if that run is alive and keeps this one out. */
async function awaitEnd({ write, writer }: FileClaim, other: ClaimFile): Promise<boolean> {
  const canShare = write.mode === "append" && other.mode === "append";
  if (canShare && other.owner !== writer.owner) return false;
  let isFirstLook = true;
  for await (const { claim, isAlive } of watchClaim(write, other.run)) {
    if (isAlive && canShare) return false;
    if (isAlive && (claim.state === "running" || claim.run < writer.run)) {
      throw new InvalidJobError(
        "SinkInUse",
        `${write.path} is being written by ${describeWriter(claim)} with mode: ${claim.mode}. ` +
          "Wait for that job or stop it, or choose another path. Jobs can share a folder only if all of them append.",
      );
    }
    if (isFirstLook)
      writer.log?.info(
        `Waiting up to ${claim.leaseSeconds} s to see whether ${describeWriter(claim)} still writes to ${write.path}.`,
      );
    isFirstLook = false;
  }
  return true;
}
