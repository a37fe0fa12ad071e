import type { CallRange } from "../../protocol/worker-channel.ts";

/** The fields of the memory that the watchdog thread reads. */
export const BOARD = { ticks: 0, limitMs: 1, step: 2, first: 3, rows: 4, emitted: 5 } as const;

const TICK_MS = 100;
/** When no call is on the stack, the engine's own work may be what blocks the thread. */
const UNKNOWN_BLOCKER_GRACE_MS = 2000;

/** The calls of one step. */
export interface Watched {
  readonly index: number;
  readonly name: string;
  readonly timeoutMs: number | undefined;
  /** False where calls run in another process. */
  readonly runsHere: boolean;
  /** Calls that are computing or waiting for something of their own. */
  readonly running: number;
  /** The calls in flight have the rows from `first` up to `after`. */
  readonly first: number;
  readonly after: number;
  readonly emitted: number;
  /** Whether a suspect is running alone. */
  readonly isolated: boolean;
  readonly isolatedPrint?: number;
  /** Rows past `after` to blame in advance, which saves a report for each call. */
  readonly slack: number;
}

export function createBoard(): Float64Array {
  return new Float64Array(new SharedArrayBuffer(Object.keys(BOARD).length * Float64Array.BYTES_PER_ELEMENT));
}

function covers(range: CallRange | undefined, { index, first, after }: Watched): boolean {
  return range?.step === index && first >= range.first && after <= range.first + range.rows;
}

/** Knows whose code is running: to blame it for a crash, to time it while it blocks, and to label its output. */
export class Watch {
  readonly #board: Float64Array;
  #blockedMs = 0;
  #steps: Watched[] = [];
  #blame: (calls?: CallRange) => void = () => {};
  #blamed: CallRange | undefined;
  #blamedExactly = false;
  #onStack: Watched | undefined;
  #isEager = false;
  #isTimed = false;
  #ticker: NodeJS.Timeout | undefined;

  constructor(board: Float64Array) {
    this.#board = board;
  }

  /** The step that most likely wrote what is being printed. */
  get stepName(): string | undefined {
    return (this.#onStack ?? this.#steps.findLast((step) => step.running > 0))?.name;
  }

  /**
   * Watches these steps in place of the last ones. Only if `isEager` is `blame` called as the calls change, as
   * it must be to explain a death by a signal. That costs a message each time, so it waits for a first crash.
   */
  follow(steps: Watched[], blame: (calls?: CallRange) => void = () => {}, isEager = false): void {
    this.#isEager = isEager;
    this.#steps = steps;
    this.#blame = blame;
    this.#blamed = undefined;
    this.#blamedExactly = false;
    this.#isTimed = steps.some((step) => step.timeoutMs !== undefined);
    this.#board[BOARD.limitMs] = 0;
    clearInterval(this.#ticker);
    if (this.#isTimed) this.#startTicker();
  }

  blameNow(): void {
    this.#blame(this.#blamed);
  }

  /** Like `setTimeout`, but a call is not charged for time in which other code blocked the thread. */
  startTimer(ms: number, onTimeout: () => void): () => void {
    let timer: NodeJS.Timeout;
    const wait = (waitMs: number) => {
      const blockedBefore = this.#blockedMs;
      timer = setTimeout(() => {
        const lostMs = this.#blockedMs - blockedBefore;
        if (lostMs > 0) wait(Math.min(waitMs, lostMs));
        else onTimeout();
      }, waitMs);
    };
    wait(ms);
    return () => clearTimeout(timer);
  }

  /** Comes just before a user's code is called or resumed. */
  enter(step: Watched, call: Omit<CallRange, "step">): void {
    this.#onStack = step;
    this.#updateBlame();
    if (this.#isTimed) this.#post(step.timeoutMs ?? 0, step.index, call.first, call.rows, call.emitted);
  }

  leave(): void {
    this.#onStack = undefined;
    if (this.#isTimed) this.#postWaiting();
  }

  /** Comes when a call has ended or paused. */
  callStopped(): void {
    this.#updateBlame();
    if (this.#isTimed) this.#postWaiting();
  }

  /** Any call in flight can crash the worker. Going by the first step lets later attempts clear one at a time. */
  #updateBlame(): void {
    let step: Watched | undefined;
    for (const each of this.#steps) if (!step && each.running > 0 && each.runsHere) step = each;
    if (!step && !this.#blamedExactly) return;
    if (step && !step.isolated && !this.#blamedExactly && covers(this.#blamed, step)) return;
    this.#blamedExactly = step?.isolated ?? false;
    this.#blamed = step && {
      step: step.index,
      first: step.first,
      rows: step.after - step.first + (step.isolated ? 0 : step.slack),
      emitted: step.isolated ? step.emitted : 0,
      print: step.isolatedPrint,
    };
    if (this.#isEager) this.blameNow();
  }

  /** An async function can also block after an `await`. That is timed if every call in flight has a time-out. */
  #postWaiting(): void {
    const waiting = this.#steps.filter((step) => step.running > 0 && step.runsHere);
    const step = waiting[0];
    const longestMs = Math.max(...waiting.map((each) => each.timeoutMs ?? Infinity));
    if (!step || longestMs === Infinity) return this.#post(0, 0, 0, 0, 0);
    this.#post(
      longestMs + UNKNOWN_BLOCKER_GRACE_MS,
      step.index,
      step.first,
      step.after - step.first,
      step.emitted,
    );
  }

  #post(limitMs: number, step: number, first: number, rows: number, emitted: number): void {
    const board = this.#board;
    board[BOARD.ticks]!++;
    board[BOARD.limitMs] = limitMs;
    board[BOARD.step] = step;
    board[BOARD.first] = first;
    board[BOARD.rows] = rows;
    board[BOARD.emitted] = emitted;
  }

  #startTicker(): void {
    let tickedAt = performance.now();
    this.#ticker = setInterval(() => {
      this.#board[BOARD.ticks]!++;
      const now = performance.now();
      this.#blockedMs += Math.max(0, now - tickedAt - 2 * TICK_MS);
      tickedAt = now;
    }, TICK_MS).unref();
  }
}
