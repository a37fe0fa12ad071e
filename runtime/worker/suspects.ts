import type { Suspect } from "../protocol/work.ts";
import type { CallRange } from "./channel.ts";

/** The driver gives up on a task after about ten crashes with no progress, and narrowing takes up to four. */
const MAX_CRASHES_PER_ROW = 5;

export function suspectKey({ first, emitted }: CallRange): string {
  return emitted > 0 ? `${first}+${emitted}` : String(first);
}

export interface Verdict {
  /** What to tell the user. */
  error: string;
  timedOut: boolean;
  /** What a generator had given when the worker died. */
  emitted: number;
}

interface Crash extends Suspect {
  first: number;
  emitted: number;
}

/** What earlier crashes of a task say about the rows of one step. */
export class Suspects {
  readonly #crashes: Crash[];
  readonly #retries: number;

  constructor(suspects: Suspect[], step: { name: string; retries: number }) {
    this.#retries = step.retries;
    this.#crashes = suspects
      .filter(({ stage }) => stage === step.name)
      .map((suspect) => {
        const [first = 0, emitted = 0] = suspect.key.split("+").map(Number);
        return { ...suspect, first, emitted };
      });
  }

  get isEmpty(): boolean {
    return this.#crashes.length === 0;
  }

  /**
   * Whether to run these rows one at a time. Where that is slow, it takes two crashes in the same place,
   * since one is often a kill that had nothing to do with the rows.
   */
  shouldIsolate(first: number, rows: number, isSlow: boolean): boolean {
    const near = this.#crashes.filter(
      (crash) => crash.first < first + rows && first < crash.first + crash.rows,
    );
    return near.length >= (isSlow ? 2 : 1) || near.some((crash) => crash.timedOut);
  }

  /** Present once exactly this call has used up its tries. `spare` adds to them. */
  verdict(first: number, rows: number, spare = 0): Verdict | undefined {
    const own = this.#crashes.filter((crash) => crash.first === first && crash.rows === rows);
    const last = own.at(-1);
    if (!last || own.length < this.#tries(last) + spare) return undefined;
    return {
      error: last.timedOut ? `The call ${last.cause}` : `The worker ${last.cause}, ${own.length} times here`,
      timedOut: last.timedOut,
      emitted: Math.max(...own.map((crash) => crash.emitted)),
    };
  }

  /** A time-out is the call's own fault. An exit might not be, and a kill or a freeze may well come from outside. */
  #tries({ timedOut, cause }: Crash): number {
    const least = timedOut ? 1 : /SIGKILL|SIGTERM|froze/.test(cause) ? 3 : 2;
    return Math.min(MAX_CRASHES_PER_ROW, Math.max(least, this.#retries + 1));
  }
}
