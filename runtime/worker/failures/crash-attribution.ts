import type { CrashedCall } from "../../protocol/work.ts";
import type { CallRange } from "../../protocol/worker-channel.ts";

/** Whatever `retries` says: the driver remembers a bounded number of suspects. */
const MAX_CRASHES_PER_ROW = 50;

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

interface Crash extends CrashedCall {
  first: number;
  emitted: number;
}

/** What earlier crashes of a task say about the rows of one step. */
export class Suspects {
  readonly #crashes: Crash[];
  readonly #retries: number;

  constructor(suspects: CrashedCall[], step: { name: string; retries: number }) {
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

  /** Present once a call on this row alone has used up its tries. With `print`, it may have been in other places. */
  rowVerdict(key: number, print?: number): Verdict | undefined {
    const here = this.#at(key, 1);
    // Rows whose values differ in each attempt can only be known by their place.
    const isNew = (crash: Crash) => this.#crashes.filter((other) => other.print === crash.print).length === 1;
    const byPlace = here.filter((crash) => crash.print === undefined || isNew(crash));
    const byValue = print === undefined ? [] : this.#crashes.filter((crash) => crash.print === print);
    return this.#verdict(byValue, () => 0) ?? this.#verdict(byPlace, () => 0);
  }

  /** Present once a batch has used up its tries, apart from those that led to a search for its bad rows. */
  batchVerdict(first: number, rows: number, skipsRows: boolean): Verdict | undefined {
    const verdict = this.#verdict(this.#at(first, rows), ({ timedOut }) =>
      timedOut ? Number(skipsRows) : 2,
    );
    const fix = verdict?.timedOut ? "Lower batchSize, or raise timeoutSeconds." : "Lower batchSize.";
    return verdict && { ...verdict, error: `${verdict.error}. ${fix}` };
  }

  #at(first: number, rows: number): Crash[] {
    return this.#crashes.filter((crash) => crash.first === first && crash.rows === rows);
  }

  #verdict(own: Crash[], spareTries: (crash: Crash) => number): Verdict | undefined {
    const last = own.at(-1);
    if (!last || own.length < this.#tries(last) + spareTries(last)) return undefined;
    return {
      error: last.timedOut
        ? `The call ${last.cause}`
        : `Each of ${own.length} tries ended the worker: it ${last.cause}`,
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
