import { setTimeout as sleep } from "node:timers/promises";
import type { V1LeaseSpec } from "@kubernetes/client-node";
import { messageOf } from "../../runtime/support/errors.ts";
import type { Logger } from "../../runtime/support/log.ts";
import { type ApiClient, hasCode, ignoring } from "./client.ts";
import type { KubeObject, Wire } from "./resources.ts";

type Lease = KubeObject & { spec: Wire<V1LeaseSpec> };

interface ElectionOptions {
  api: ApiClient;
  namespace: string;
  name: string;
  identity: string;
  /** The duration of the lease. */
  seconds: number;
  log: Logger;
}

/** A lease's times need six decimals. */
const microTime = () => new Date().toISOString().replace("Z", "000Z");

/** Leader election on a Lease. Expiry is judged on this process's clock, so clocks need not agree. */
export class LeaderElection {
  readonly #options: ElectionOptions;
  readonly #empty: Lease;
  readonly #periodMs: number;
  #seen = { version: "", at: 0 };

  constructor(options: ElectionOptions) {
    const { namespace, name, seconds } = options;
    this.#options = options;
    this.#periodMs = (seconds * 1000) / 8;
    this.#empty = {
      apiVersion: "coordination.k8s.io/v1",
      kind: "Lease",
      metadata: { namespace, name },
      spec: {},
    };
  }

  /** Resolves when this replica leads, or when `signal` ends the wait. */
  async acquire(signal: AbortSignal): Promise<void> {
    while (!signal.aborted && !(await this.#tryAcquire())) await this.#pause(signal);
  }

  /** Renews until `signal` ends it, or until another replica could soon take over. */
  async renew(signal: AbortSignal): Promise<"stopped" | "lost"> {
    const lost = new AbortController();
    const deadline = setTimeout(() => lost.abort(), (this.#options.seconds * 1000 * 2) / 3);
    const either = AbortSignal.any([signal, lost.signal]);
    const ended = new Promise((resolve) => either.addEventListener("abort", resolve));
    while (!either.aborted) {
      if ((await Promise.race([this.#tryAcquire(), ended])) === true) deadline.refresh();
      await this.#pause(either);
    }
    clearTimeout(deadline);
    return signal.aborted ? "stopped" : "lost";
  }

  /** Lets another replica take over at once. */
  async release(): Promise<void> {
    const { api, identity } = this.#options;
    const lease = await api.get<Lease>(this.#empty);
    if (lease.spec.holderIdentity !== identity) return;
    await api.replace({ ...lease, spec: { ...lease.spec, holderIdentity: undefined } });
  }

  async #tryAcquire(): Promise<boolean> {
    const { api, identity, seconds, log } = this.#options;
    try {
      const lease = await api.get<Lease>(this.#empty).catch(ignoring(404));
      const mine = lease?.spec.holderIdentity === identity;
      if (lease && !mine && !this.#isFree(lease)) return false;
      const spec = {
        holderIdentity: identity,
        leaseDurationSeconds: seconds,
        acquireTime: mine ? lease.spec.acquireTime : microTime(),
        renewTime: microTime(),
      };
      await (lease ? api.replace({ ...lease, spec }) : api.create({ ...this.#empty, spec }));
      return true;
    } catch (error) {
      if (!hasCode(error, 409)) log.warn(`Could not claim the lease: ${messageOf(error)}`);
      return false;
    }
  }

  #isFree({ metadata, spec }: Lease): boolean {
    const version = metadata.resourceVersion ?? "";
    if (version !== this.#seen.version) this.#seen = { version, at: performance.now() };
    const silentMs = performance.now() - this.#seen.at;
    return !spec.holderIdentity || silentMs > (spec.leaseDurationSeconds ?? 0) * 1000;
  }

  #pause(signal: AbortSignal): Promise<void> {
    return sleep(this.#periodMs, undefined, { signal }).catch(() => {});
  }
}
