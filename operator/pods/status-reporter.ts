import { setTimeout as sleep } from "node:timers/promises";
import type { JobStatus } from "../../runtime/spec/schema/status.ts";
import { messageOf } from "../../runtime/support/errors.ts";
import type { Logger } from "../../runtime/support/log.ts";
import { type ApiClient, ApiError } from "../api/client.ts";
import { JOB, type JobResource } from "../api/resources.ts";
import type { DriverPodSettings } from "../pod-contract.ts";

const FIELD_MANAGER = "headrace-driver";
const TICK_MS = 200;
/** The least time between writes: when pods are to come or go, and when only counts have changed. */
const GAP_MS = { pools: 500, counts: 3000 };
const READ_ATTEMPTS = 20;

export interface StatusSource {
  /** Changes when the operator has something to do. It is asked often, so it must be cheap. */
  wantedPools(): string;
  /** Nothing while there is nothing to say. */
  status(): Promise<JobStatus | undefined>;
  /** Gets the job as it now is, with any edits. */
  onJob(job: JobResource): void;
}

/** The driver's side of its job's resource. The job goes on while the API server is away. */
export class StatusLink {
  readonly #api: ApiClient;
  readonly #job: { apiVersion: string; kind: string; metadata: DriverPodSettings["job"] };
  readonly #log: Logger;
  #written = "";
  #lastFault = "";

  constructor(api: ApiClient, job: DriverPodSettings["job"], log: Logger) {
    this.#api = api;
    // With the UID, a write cannot reach a later job of the same name.
    this.#job = { ...JOB, metadata: job };
    this.#log = log;
  }

  /** Tries for a while, since a new role takes a moment to reach every API server. */
  async read(): Promise<JobResource> {
    for (let attempt = 1; ; attempt++) {
      try {
        const job = await this.#api.get<JobResource>(this.#job);
        if (job.metadata.uid === this.#job.metadata.uid) return job;
        throw new ApiError(404, "The job was deleted, and another has its name.");
      } catch (error) {
        if (attempt === READ_ATTEMPTS || (error instanceof ApiError && error.code === 404)) throw error;
        await sleep(attempt * 100);
      }
    }
  }

  /** Keeps the status current until `signal` ends it. */
  async follow(source: StatusSource, signal: AbortSignal): Promise<void> {
    let last = { at: -Infinity, pools: "" };
    while (!signal.aborted) {
      const pools = source.wantedPools();
      if (performance.now() - last.at >= (pools === last.pools ? GAP_MS.counts : GAP_MS.pools)) {
        if ((await this.sync(source)) !== "idle") last = { at: performance.now(), pools };
      }
      await sleep(TICK_MS, undefined, { signal }).catch(() => {});
    }
  }

  /** Writes the status if it has changed, and otherwise only reads the job. */
  async sync(source: StatusSource): Promise<"done" | "idle" | "failed"> {
    try {
      const status = await source.status();
      if (!status) return "idle";
      const text = JSON.stringify(status);
      const applied = { ...this.#job, status };
      const job = await (text === this.#written
        ? this.#api.get<JobResource>(this.#job)
        : this.#api.apply<JobResource>(applied, FIELD_MANAGER, "status"));
      this.#written = text;
      this.#lastFault = "";
      source.onJob(job);
      return "done";
    } catch (error) {
      const fault = messageOf(error);
      if (fault !== this.#lastFault) this.#log.warn(`Could not update the job's status: ${fault}`);
      this.#lastFault = fault;
      return "failed";
    }
  }
}
