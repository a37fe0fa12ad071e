import { setTimeout as sleep } from "node:timers/promises";
import type { Columns } from "../arrow/model.ts";
import type { TransformStep } from "../plan/plan.ts";
import type { StageFunction } from "../protocol/stage-function.ts";
import { JobError } from "../support/errors.ts";
import { MiB } from "../support/units.ts";
import { CallContext, type SharedContext } from "./context.ts";
import type { Origin, Origins } from "./origins.ts";
import { type Scope, SLICE_MS } from "./scope.ts";
import type { Watched } from "./watch.ts";

const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 10_000;
/** A generator pauses when this much of its output has not been taken. */
const AHEAD_BYTES = MiB;
const AHEAD_ITEMS = 1024;

type AnyIterator = Iterator<unknown> | AsyncIterator<unknown>;

/** The step that a call belongs to. */
export interface Caller<Input, Item> extends Watched {
  readonly scope: Scope;
  readonly step: TransformStep;
  readonly fn: StageFunction;
  readonly shared: SharedContext;
  /** What to pass to the function. */
  argumentOf(input: Input): unknown;
  /** Whether what the function returned holds several outputs. */
  isSequence(result: unknown): boolean;
  /** Checks one output. What it throws is the call's failure. */
  accept(output: unknown, call: Call<Input, Item>, isYielded: boolean): Item;
  bytesOf(item: Item): number;
  /** The number of calls that are `running` has changed by `change`, or one has new items. */
  changed(change: number): void;
}

export function backoffMs(failures: number): number {
  return Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (failures - 1)) * (0.75 + Math.random() / 2);
}

export function timeoutError(seconds: number): JobError {
  return new JobError("Timeout", `The call timed out after ${seconds} s (timeoutSeconds)`);
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

/**
 * One row or batch on its way through a function, with its retries and time-outs. It runs synchronously as
 * far as the function does. A generator that fails is started again, and what it gave before is passed over.
 */
export class Call<Input, Item> {
  state: "running" | "paused" | "done" | "failed" = "paused";
  error: unknown;
  /** Outputs that have not been taken, and the number of all outputs so far. */
  items: Item[] = [];
  emitted = 0;
  /** Stop after this many outputs, as an earlier attempt did. */
  maxItems = Infinity;
  /** Whether the function is a generator. */
  yields = false;
  retries: number;
  readonly input: Input;
  /** Its rows, counted among the step's inputs. */
  readonly first: number;
  readonly rows: number;
  readonly columns: Columns | undefined;
  /** Where its first row came from is `origins.at(index)`. */
  readonly origins: Origins;
  readonly index: number;
  readonly #caller: Caller<Input, Item>;
  #context: CallContext | undefined;
  #iterator: AnyIterator | undefined;
  #position = 0;
  #bytes = 0;
  #maxBytes = AHEAD_BYTES;
  #maxWaiting = AHEAD_ITEMS;
  #failures = 0;

  constructor(
    caller: Caller<Input, Item>,
    input: Input,
    first: number,
    rows: number,
    origins: Origins,
    index: number,
    columns: Columns | undefined,
  ) {
    this.#caller = caller;
    this.input = input;
    this.first = first;
    this.rows = rows;
    this.origins = origins;
    this.index = index;
    this.columns = columns;
    this.retries = caller.step.retries;
  }

  get origin(): Origin {
    return this.origins.at(this.index);
  }

  get isOver(): boolean {
    return this.state === "done" || this.state === "failed";
  }

  get isFull(): boolean {
    return this.#bytes >= this.#maxBytes || this.items.length >= this.#maxWaiting;
  }

  /** Lets a generator get further ahead before it pauses. */
  holdUpTo(bytes: number): void {
    this.#maxBytes = bytes;
    this.#maxWaiting = Infinity;
  }

  take(): Item[] {
    const { items } = this;
    this.items = [];
    this.#bytes = 0;
    return items;
  }

  /** Starts the call, or goes on with a generator that was paused. */
  run(): void {
    this.state = "running";
    this.#caller.changed(1);
    if (this.#iterator) this.#pull();
    else this.#invoke();
  }

  /** Lets a generator that will not be read to its end run its `finally` blocks. */
  abandon(): void {
    const iterator = this.#iterator;
    this.#iterator = undefined;
    // Its outputs are no longer wanted, and neither are its errors.
    if (iterator) (async () => iterator.return?.())().catch(() => {});
  }

  #invoke(): void {
    const caller = this.#caller;
    const { watch } = caller.scope.host;
    this.#context = new CallContext(caller.shared, this, caller.timeoutMs !== undefined);
    let result: unknown;
    watch.enter(caller, this);
    try {
      result = caller.fn.call(caller.argumentOf(this.input), this.#context);
    } catch (error) {
      watch.leave();
      return this.#fail(error);
    }
    watch.leave();
    if (isThenable(result)) this.#await(result, (value) => this.#returned(value));
    else this.#returned(result);
  }

  #returned(result: unknown): void {
    const caller = this.#caller;
    try {
      if (!caller.isSequence(result)) this.#add([caller.accept(result, this, false)]);
      else if (!Array.isArray(result)) this.#iterator = iteratorOf(result as object);
      else
        this.#add(result.slice(this.emitted, this.maxItems).map((item) => caller.accept(item, this, false)));
    } catch (error) {
      return this.#fail(error);
    }
    this.#position = 0;
    this.yields ||= this.#iterator !== undefined;
    if (this.#iterator) this.#pull();
    else this.#stop("done");
  }

  #add(items: Item[]): void {
    this.items = this.items.length === 0 ? items : this.items.concat(items);
    this.emitted += items.length;
  }

  #pull(): void {
    const caller = this.#caller;
    const { watch } = caller.scope.host;
    for (const until = performance.now() + SLICE_MS; ;) {
      let next: ReturnType<AnyIterator["next"]>;
      watch.enter(caller, this);
      try {
        next = this.#iterator!.next();
      } catch (error) {
        watch.leave();
        return this.#fail(error);
      }
      watch.leave();
      if (isThenable(next)) return this.#await(next, (result) => this.#pulledAsync(result));
      if (!this.#pulled(next)) return;
      if (performance.now() > until) return this.#stop("paused");
    }
  }

  #pulledAsync(result: IteratorResult<unknown>): void {
    if (!this.#pulled(result)) return;
    this.#caller.changed(0);
    if (this.#caller.scope.isTurnDue()) this.#stop("paused");
    else this.#pull();
  }

  /** Says whether to pull again. */
  #pulled(result: IteratorResult<unknown>): boolean {
    const caller = this.#caller;
    try {
      if (!result.done && this.#position++ >= this.emitted) {
        const item = caller.accept(result.value, this, true);
        this.items.push(item);
        this.emitted++;
        this.#bytes += caller.bytesOf(item);
      }
    } catch (error) {
      this.#fail(error);
      return false;
    }
    if (result.done) this.#iterator = undefined;
    if (result.done || this.emitted >= this.maxItems) {
      this.abandon();
      this.#stop("done");
    } else if (this.isFull || caller.scope.isPaused) {
      this.#stop("paused");
    }
    return this.state === "running";
  }

  #await<T>(promise: PromiseLike<T>, onValue: (value: T) => void): void {
    const { scope, timeoutMs } = this.#caller;
    let isOpen = true;
    const cancelTimer =
      timeoutMs === undefined
        ? undefined
        : scope.host.watch.startTimer(timeoutMs, () => {
            isOpen = false;
            const error = timeoutError(timeoutMs / 1000);
            CallContext.timeOut(this.#context!, error);
            this.#fail(error);
          });
    Promise.resolve(promise).then(
      (value) => {
        cancelTimer?.();
        if (isOpen && !scope.isStopped) onValue(value);
      },
      (error: unknown) => {
        cancelTimer?.();
        if (isOpen) this.#fail(error);
      },
    );
  }

  #fail(error: unknown): void {
    const { scope, index } = this.#caller;
    this.abandon();
    if (scope.isStopped) return;
    if (this.#failures++ >= this.retries) {
      this.error = error;
      return this.#stop("failed");
    }
    scope.meter.steps[index]!.retries++;
    sleep(backoffMs(this.#failures), undefined, { signal: scope.signal }).then(
      () => this.#invoke(),
      () => {},
    );
  }

  #stop(state: "paused" | "done" | "failed"): void {
    this.state = state;
    this.#caller.changed(-1);
  }
}

function iteratorOf(sequence: object): AnyIterator {
  return Symbol.asyncIterator in sequence
    ? (sequence as AsyncIterable<unknown>)[Symbol.asyncIterator]()
    : (sequence as Iterable<unknown>)[Symbol.iterator]();
}
