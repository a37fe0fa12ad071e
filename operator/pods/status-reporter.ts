import { setTimeout as sleep } from "node:timers/promises";
import type { Driver, Outcome } from "../../runtime/driver/api.ts";
import { driverStatus } from "../../runtime/driver/report/status.ts";
import { planJob } from "../../runtime/plan/planner.ts";
import { CLUSTER_BUFFER_LIMIT, clusterPools } from "../../runtime/spec/pools.ts";
import type { JobSpec } from "../../runtime/spec/schema/job.ts";
import { parseJob } from "../../runtime/spec/validate/validate.ts";
import { messageOf } from "../../runtime/support/errors.ts";
import type { Logger } from "../../runtime/support/log.ts";
import { type ApiClient, ApiError, hasCode } from "../api/client.ts";
import { JOB, type JobResource } from "../api/resources.ts";
import type { DriverPodSettings } from "../pod-contract.ts";

const FIELD_MANAGER = "headrace-driver";
const TICK_MS = 200;
/** The least time between writes: when pods are to come or go, and when only counts have changed. */
const GAP_MS = { pools: 500, counts: 3000 };
const READ_ATTEMPTS = 20;
const FINAL_STATUS_ATTEMPTS = 5;

/**
 * Writes the driver's half of the job's status, and passes edited pools on to the driver. The job goes on while the
 * API server is unreachable.
 */
export class StatusReporter {
  readonly #api: ApiClient;
  readonly #job: { apiVersion: string; kind: string; metadata: DriverPodSettings["job"] };
  readonly #log: Logger;
  #written = "";
  #lastError = "";
  #specGeneration?: number;

  constructor(api: ApiClient, job: DriverPodSettings["job"], log: Logger) {
    this.#api = api;
    // With the UID, a write cannot reach a later job of the same name.
    this.#job = { ...JOB, metadata: job };
    this.#log = log;
  }

  /** Tries for a while, since a new role takes a moment to reach every API server. */
  async readJob(): Promise<JobResource> {
    for (let attempt = 1; ; attempt++) {
      try {
        const job = await this.#api.get<JobResource>(this.#job);
        if (job.metadata.uid === this.#job.metadata.uid) return job;
        throw new ApiError(404, "The job was deleted, and another has its name.");
      } catch (error) {
        if (attempt === READ_ATTEMPTS || hasCode(error, 404)) throw error;
        await sleep(attempt * 100);
      }
    }
  }

  /** Keeps the status of `job` current until the driver has ended, and then writes the final one. */
  async report(driver: Driver, job: JobResource): Promise<Outcome> {
    this.#specGeneration = job.metadata.generation;
    const ended = new AbortController();
    const following = this.#follow(driver, ended.signal);
    const outcome = await driver.outcome;
    ended.abort();
    await following;
    for (let attempt = 1; attempt <= FINAL_STATUS_ATTEMPTS; attempt++) {
      if ((await this.#sync(driver)) !== "failed" || outcome.kind === "interrupted") break;
      await sleep(attempt * 500);
    }
    return outcome;
  }

  async #follow(driver: Driver, signal: AbortSignal): Promise<void> {
    let last = { at: -Infinity, pools: "" };
    while (!signal.aborted) {
      const pools = JSON.stringify(driver.snapshot().pools.map(({ desired, surplus }) => [desired, surplus]));
      if (performance.now() - last.at >= (pools === last.pools ? GAP_MS.counts : GAP_MS.pools)) {
        if ((await this.#sync(driver)) !== "idle") last = { at: performance.now(), pools };
      }
      await sleep(TICK_MS, undefined, { signal }).catch(() => {});
    }
  }

  /** Writes the status if it has changed, and otherwise only reads the job. */
  async #sync(driver: Driver): Promise<"done" | "idle" | "failed"> {
    try {
      const { snapshot, lineage } = await driver.committed();
      // Until it has read the journal, the driver knows less than the status that an earlier one left.
      if (!lineage) return "idle";
      const status = driverStatus(snapshot, lineage);
      const text = JSON.stringify(status);
      const applied = { ...this.#job, status };
      const job = await (text === this.#written
        ? this.#api.get<JobResource>(this.#job)
        : this.#api.apply<JobResource>(applied, FIELD_MANAGER, "status"));
      this.#written = text;
      this.#lastError = "";
      this.#applyEdits(driver, job);
      return "done";
    } catch (error) {
      const message = messageOf(error);
      if (message !== this.#lastError) this.#log.warn(`Could not update the job's status: ${message}`);
      this.#lastError = message;
      return "failed";
    }
  }

  #applyEdits(driver: Driver, job: JobResource): void {
    if (job.metadata.generation === this.#specGeneration) return;
    this.#specGeneration = job.metadata.generation;
    try {
      const spec = specOf(job);
      const pools = clusterPools(spec);
      planJob(spec, { baseDir: "/", pools, bufferLimit: CLUSTER_BUFFER_LIMIT });
      driver.setPools(pools);
    } catch (error) {
      this.#log.warn(`The edit to the job is ignored: ${messageOf(error)}`);
    }
  }
}

export function specOf({ apiVersion, kind, metadata, spec }: JobResource): JobSpec {
  return parseJob({ apiVersion, kind, metadata: { name: metadata.name }, spec }).spec;
}
