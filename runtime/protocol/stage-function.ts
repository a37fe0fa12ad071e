import type { Columns } from "../data/types/model.ts";
import type { OpenedObject } from "../storage/opened-object.ts";
import type { Resources } from "./plan.ts";

export interface StageLog {
  (message: string): void;
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

/** The second argument of a stage's function. */
export interface Context<Args = Record<string, unknown>> {
  /** The stage's `with`. */
  readonly args: Args;
  readonly log: StageLog;
  /** Aborted when the call times out or its task is stopped. */
  readonly signal: AbortSignal;
  /** Opens a path or an `s3://` URL. A relative path starts at the manifest's folder. */
  open(url: string): OpenedObject;
  /** A number from 0 up to 1. The sequence is seeded by the input row, so a replay draws the same one. */
  random(): number;
}

/** What built-ins and the Python bridge get beyond `Context`. */
export interface EngineContext<Args = Record<string, unknown>> extends Context<Args> {
  readonly stage: string;
  readonly codeDir: string;
  /** What one task or instance of the stage holds. */
  readonly resources: Resources;
  /** The types of the input row's columns, where they are known. */
  readonly inputColumns?: Columns;
  /** Tells the user once for the whole job, however many workers say it. */
  notice(message: string): void;
}

/** Among a generator's items, says that it has begun again, and gives its first item next. */
export const RESTARTED = Symbol("restarted");

/** A stage's function, loaded and ready. Users' exports, built-ins and Python all take this form. */
export interface StageFunction<Input = unknown, Args = Record<string, unknown>> {
  setup?(ctx: EngineContext<Args>): unknown;
  /** Takes a row, or an Arrow table for `mapBatches`, and returns what a user's function may. */
  call(input: Input, ctx: EngineContext<Args>): unknown;
  close?(): unknown;
  /** The live settings of its step have been changed in place. */
  onSettingsChanged?(): void;
  /** Calls to keep in flight, if more than `concurrency`, for a function that queues them. It may change. */
  readonly window?: number;
  /** The function starts the timer of `timeoutSeconds` itself, since only it knows when a queued call begins. */
  readonly timesItself?: boolean;
  /** Its generators may give `RESTARTED`. */
  readonly mayRestart?: boolean;
}
