import { MiB } from "../support/units.ts";

const TARGET_SECONDS = 0.02;
const TARGET_BYTES = 16 * MiB;
const MAX_CALLS = 1024;
const SMOOTHING = 1 / 16;

/**
 * How many calls to keep in flight: enough that Python never waits for the next, and that cheap rows travel
 * in hundreds, but so few that they hold little memory and a paused task computes little more.
 */
export class Window {
  size: number;
  readonly #concurrency: number;
  #seconds: number | undefined;
  #bytes: number | undefined;

  constructor(concurrency: number) {
    this.#concurrency = concurrency;
    this.size = 2 * concurrency;
  }

  /** Takes what a call has cost so far. */
  observe(seconds: number, bytes: number): void {
    this.#seconds = blend(this.#seconds, seconds);
    this.#bytes = blend(this.#bytes, bytes);
    const byTime = (TARGET_SECONDS * this.#concurrency) / this.#seconds;
    // It grows slowly, since the first rows may say little about the rest.
    const wanted = Math.min(byTime, TARGET_BYTES / this.#bytes, MAX_CALLS, this.size + 1);
    this.size = Math.max(2 * this.#concurrency, Math.floor(wanted));
  }
}

function blend(mean: number | undefined, sample: number): number {
  return mean === undefined ? sample : mean + (sample - mean) * SMOOTHING;
}
