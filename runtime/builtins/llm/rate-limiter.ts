import { setTimeout as sleep } from "node:timers/promises";

/** Timers fire late. Making up this much of it keeps a high rate from falling short. */
const CATCH_UP_MS = 5;

/** Spaces requests evenly, first come first served, so that no window of time holds a burst. */
export class RateLimiter {
  readonly #gapMs: number;
  #nextMs = 0;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(requestsPerMinute = Infinity) {
    this.#gapMs = 60_000 / requestsPerMinute;
  }

  acquire(signal: AbortSignal): Promise<void> {
    const turn = this.#queue.then(async () => {
      signal.throwIfAborted();
      while (performance.now() < this.#nextMs)
        await sleep(this.#nextMs - performance.now(), undefined, { signal });
      this.#nextMs = Math.max(this.#nextMs, performance.now() - CATCH_UP_MS) + this.#gapMs;
    });
    this.#queue = turn.catch(() => {});
    return turn;
  }

  /** Delays every request, as a server's `Retry-After` asks. */
  pause(ms: number): void {
    this.#nextMs = Math.max(this.#nextMs, performance.now() + ms);
  }
}
