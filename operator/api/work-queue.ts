const WORKERS = 8;
/** A job's pods change in bursts, and one pass serves a whole burst. */
const MIN_GAP_MS = 100;

/** Runs `work` for each key that is added: never twice at once for one key, and in order of arrival. */
export class WorkQueue {
  readonly #work: (key: string) => Promise<void>;
  readonly #waiting = new Set<string>();
  /** Keys that are being worked on, or were less than `MIN_GAP_MS` ago. */
  readonly #held = new Set<string>();
  readonly #running = new Set<Promise<void>>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  #open = false;

  /** `work` must not reject. */
  constructor(work: (key: string) => Promise<void>) {
    this.#work = work;
  }

  get depth(): number {
    return this.#waiting.size;
  }

  add(key: string): void {
    this.#waiting.add(key);
    this.#dispatch();
  }

  /** Replaces the key's timer. `Infinity` leaves it with none. */
  addAfter(key: string, delayMs: number): void {
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);
    if (delayMs === Infinity) return;
    // A longer delay would overflow the timer. The pass that comes early sets the timer again.
    const timer = setTimeout(() => this.add(key), Math.min(Math.max(0, delayMs), 2 ** 31 - 1));
    this.#timers.set(key, timer.unref());
  }

  start(): void {
    this.#open = true;
    this.#dispatch();
  }

  /** Resolves when the passes under way have ended. */
  async stop(): Promise<void> {
    this.#open = false;
    await Promise.all(this.#running);
  }

  #dispatch(): void {
    for (const key of this.#waiting) {
      if (!this.#open || this.#running.size >= WORKERS) return;
      if (this.#held.has(key)) continue;
      this.#waiting.delete(key);
      this.#held.add(key);
      const run = this.#work(key).then(() => {
        this.#running.delete(run);
        setTimeout(() => this.#release(key), MIN_GAP_MS).unref();
        this.#dispatch();
      });
      this.#running.add(run);
    }
  }

  #release(key: string): void {
    this.#held.delete(key);
    if (this.#waiting.has(key)) this.#dispatch();
  }
}
