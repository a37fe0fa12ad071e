import { setTimeout as sleep } from "node:timers/promises";
import { deferred } from "../support/async.ts";

/** How late a scrape may come. */
const SLACK_MS = 2000;

/** Keeps a finished driver alive for one more scrape, without which its counters would end short. */
export class LastScrape {
  #latest: number | undefined;
  #intervalMs: number | undefined;
  #next = deferred();

  /** Call it when a scrape by a Prometheus begins, and its result when the reply has gone. */
  begin(now: number): () => void {
    if (this.#latest !== undefined) this.#intervalMs = now - this.#latest;
    this.#latest = now;
    const waiting = this.#next;
    this.#next = deferred();
    return waiting.resolve;
  }

  /** No time at all when nobody scrapes, or when the next scrape is known to be too far off. */
  patienceMs(now: number, limitMs: number): number {
    if (this.#latest === undefined) return 0;
    const dueInMs = this.#latest + (this.#intervalMs ?? 0) - now;
    if (dueInMs > limitMs) return 0;
    return this.#intervalMs === undefined ? limitMs : Math.min(limitMs, this.#intervalMs + SLACK_MS);
  }

  async wait(limitMs: number): Promise<void> {
    const patienceMs = this.patienceMs(Date.now(), limitMs);
    if (patienceMs === 0) return;
    const timer = new AbortController();
    await Promise.race([this.#next.promise, sleep(patienceMs, undefined, timer)]);
    timer.abort();
  }
}
