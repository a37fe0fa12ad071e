import type { Usage } from "../../protocol/work.ts";

export class Stopwatch {
  #totalMs = 0;
  #since = 0;
  #depth = 0;

  get seconds(): number {
    return (this.#totalMs + (this.#depth > 0 ? performance.now() - this.#since : 0)) / 1000;
  }

  start(): void {
    if (this.#depth++ === 0) this.#since = performance.now();
  }

  stop(): void {
    if (--this.#depth === 0) this.#totalMs += performance.now() - this.#since;
  }

  async during<T>(action: () => Promise<T>): Promise<T> {
    this.start();
    try {
      return await action();
    } finally {
      this.stop();
    }
  }

  /** Counts only the time in which the thread had nothing to do: waiting for a file, but not decoding it. */
  async whileIdle<T>(action: () => Promise<T>): Promise<T> {
    const idleBefore = performance.nodeTiming.idleTime;
    try {
      return await action();
    } finally {
      this.#totalMs += performance.nodeTiming.idleTime - idleBefore;
    }
  }
}

export class StepMeter {
  rowsIn = 0;
  rowsOut = 0;
  retries = 0;
  /** Time in this step and in those after it. */
  readonly inside = new Stopwatch();
}

/** Counts what an attempt does and where its time goes. */
export class Meter {
  readonly steps: StepMeter[];
  calls = 0;
  bytesIn = 0;
  readonly running = new Stopwatch();
  readonly fetching = new Stopwatch();
  readonly publishing = new Stopwatch();
  readonly paused = new Stopwatch();

  constructor(steps: number) {
    this.steps = Array.from({ length: steps }, () => new StepMeter());
  }

  usage(): Usage {
    const fetchSeconds = this.fetching.seconds;
    const publishSeconds = this.publishing.seconds;
    const pausedSeconds = this.paused.seconds;
    const steps = this.steps.map(({ rowsIn, rowsOut, retries, inside }, index) => {
      const after = this.steps[index + 1]?.inside.seconds ?? publishSeconds + pausedSeconds;
      const computeSeconds = Math.max(0, inside.seconds - after - (index === 0 ? fetchSeconds : 0));
      return { rowsIn, rowsOut, retries, computeSeconds };
    });
    const busySeconds = Math.max(0, this.running.seconds - pausedSeconds);
    const { calls, bytesIn } = this;
    return { steps, calls, bytesIn, fetchSeconds, publishSeconds, pausedSeconds, busySeconds };
  }
}
