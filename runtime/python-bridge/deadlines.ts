export interface DeadlineEvents {
  /** The step has run for the stage's `timeoutSeconds`. */
  late(id: number): void;
  /** It has not stopped since. */
  stuck(id: number): void;
}

/** Times each step from the moment that Python begins it, so that waiting in its queue costs nothing. */
export class Deadlines {
  /** How long a late step gets to stop by itself. */
  graceSeconds = 0;
  readonly #timeoutSeconds: number;
  readonly #events: DeadlineEvents;
  readonly #running = new Map<number, { timer: NodeJS.Timeout; isLate: boolean }>();

  constructor(timeoutSeconds: number, events: DeadlineEvents) {
    this.#timeoutSeconds = timeoutSeconds;
    this.#events = events;
  }

  /** The calls that Python has begun and not answered. */
  get running(): number[] {
    return [...this.#running.keys()];
  }

  begin(id: number): void {
    if (!this.#running.get(id)?.isLate) this.#arm(id, false);
  }

  /** Tells whether the step was late. */
  finish(id: number): boolean {
    const step = this.#running.get(id);
    clearTimeout(step?.timer);
    this.#running.delete(id);
    return step?.isLate ?? false;
  }

  clear(): void {
    for (const id of this.running) this.finish(id);
  }

  #arm(id: number, isLate: boolean): void {
    this.finish(id);
    const expire = () => {
      if (this.#running.get(id) !== step) return;
      if (isLate) return this.#events.stuck(id);
      this.#arm(id, true);
      this.#events.late(id);
    };
    // If it was this process that was busy, the reply is waiting in the socket, and is read first.
    const seconds = isLate ? this.graceSeconds : this.#timeoutSeconds;
    const step = { timer: setTimeout(() => setImmediate(expire), seconds * 1000), isLate };
    this.#running.set(id, step);
  }
}
