// Each unfinished run has a folder `_writers/RUN/` in the sink, with its claim, its lock and its commit record.
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { hasReason } from "../../../storage/errors.ts";
import { pruneFolders } from "../../../storage/real-paths.ts";
import { storageFor } from "../../../storage/registry.ts";
import { joinUrl, relativeUrl } from "../../../storage/url.ts";
import { checkVersion, InvalidJobError } from "../../../support/errors.ts";
import type { Claim, OtherRun, WritingRun } from "../../sink.ts";
import type { FileSinkSpec } from "../layout/paths.ts";

const DEFAULT_LEASE_SECONDS = 20;
const RENEWALS_PER_LEASE = 8;
/** A store that is down must not delay the job's error. The claim then lapses by itself. */
const STOP_MS = 5000;
export const WRITERS_VERSION = 1;
const WRITERS = "_writers";
const POLL_MS = 200;
/** How far another machine's clock may be behind. */
const CLOCK_SKEW_MS = 15 * 60_000;

/** The content of a run's `_claim`. */
export interface ClaimFile {
  version: number;
  job: string;
  run: string;
  mode: FileSinkSpec["mode"];
  /** The same for all runs that keep their journal in one place. */
  owner: string;
  host: string;
  state: "starting" | "running" | "stopped";
  renewedAt: number;
  leaseSeconds: number;
}

export function writerFolder(write: FileSinkSpec, run: string): string {
  return joinUrl(write.path, WRITERS, run);
}

export function claimUrl(write: FileSinkSpec, run: string): string {
  return joinUrl(writerFolder(write, run), "_claim");
}

export async function listWriterFiles(write: FileSinkSpec): Promise<{ run: string; url: string }[]> {
  const folder = joinUrl(write.path, WRITERS);
  const files = [];
  for await (const page of storageFor(folder, write.secretName).list(folder))
    for (const { url } of page) files.push({ run: relativeUrl(folder, url).split("/")[0]!, url });
  return files.filter(({ run }) => /^[\w-]+$/.test(run));
}

export async function removeWriter(write: FileSinkSpec, run: string): Promise<void> {
  const folder = writerFolder(write, run);
  await storageFor(folder, write.secretName).removeFolder(folder);
  pruneFolders(write.path, [folder]);
}

/** A claim that a power cut has emptied counts as missing. */
export async function readClaim(write: FileSinkSpec, run: string): Promise<ClaimFile | undefined> {
  const url = claimUrl(write, run);
  try {
    const bytes = await storageFor(url, write.secretName).read(url);
    const claim = JSON.parse(new TextDecoder().decode(bytes)) as ClaimFile;
    checkVersion(url, claim.version, WRITERS_VERSION);
    return { ...claim, run };
  } catch (error) {
    if (error instanceof SyntaxError || hasReason(error, "ObjectNotFound")) return undefined;
    // It was renewed between two tries of one download.
    if (hasReason(error, "InputChanged")) return readClaim(write, run);
    throw error;
  }
}

export async function listClaims(write: FileSinkSpec): Promise<ClaimFile[]> {
  const files = (await listWriterFiles(write)).filter(({ run, url }) => url === claimUrl(write, run));
  return (await Promise.all(files.map(({ run }) => readClaim(write, run)))).filter((claim) => !!claim);
}

/** Whether the run has no driver. `watchedMs` is how long the claim has been seen to stay as it is. */
export function hasLapsed(claim: ClaimFile, now: number, watchedMs = 0): boolean {
  const ageMs = now - claim.renewedAt - (claim.host === hostname() ? 0 : CLOCK_SKEW_MS);
  return claim.state === "stopped" || Math.max(ageMs, watchedMs) > 1000 * claim.leaseSeconds;
}

/** Yields a run's claim at short intervals, until it lapses or is gone. `isAlive` once it has been seen renewed. */
export async function* watchClaim(
  write: FileSinkSpec,
  run: string,
): AsyncGenerator<{ claim: ClaimFile; isAlive: boolean }> {
  let seen: { renewedAt: number; at: number; isAlive: boolean } | undefined;
  for (; ; await sleep(POLL_MS)) {
    const now = Date.now();
    const claim = await readClaim(write, run);
    if (!claim) return;
    if (claim.renewedAt !== seen?.renewedAt)
      seen = { renewedAt: claim.renewedAt, at: Date.now(), isAlive: seen !== undefined };
    if (hasLapsed(claim, now, now - seen.at)) return;
    yield { claim, isAlive: seen.isAlive };
  }
}

export function describeWriter({ job, run, host }: ClaimFile): string {
  return `job "${job}" (run ${run}, on ${host})`;
}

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
