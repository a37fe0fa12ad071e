// Runs a stage's Python export in a child process, behind the same `StageFunction` as a JavaScript one.

import type { TransformStep } from "../protocol/plan.ts";
import {
  type CallSettings,
  type FromPython,
  type Ready,
  type Reply,
  type Request,
  SETUP_CALL,
} from "../protocol/python-channel.ts";
import type { Context, EngineContext, StageFunction } from "../protocol/stage-function.ts";
import { JobError, toFailure } from "../support/errors.ts";
import { startCallTimer, timeoutError } from "../support/user-code/call-timeout.ts";
import { Call, type CallOwner } from "./call.ts";
import type { Channel } from "./channel.ts";
import { type Codec, codecFor } from "./codec.ts";
import { CrashAttribution } from "./crash-attribution.ts";
import { PythonProcess, withThreadLimits } from "./process.ts";
import { Window } from "./window.ts";

const START_ATTEMPTS = 3;
const MIN_GRACE_SECONDS = 0.5;
/** How long `close` waits for calls that were abandoned and are still running. */
const ABANDONED_MS = 5000;
/** With the window in several frames, Python works on one while the next is on its way. */
const FRAMES_PER_WINDOW = 4;

/**
 * A stage's Python export, run by a child process that `setup` starts. A call that hangs or kills the process
 * is rejected like one that raises, and the other calls in flight are run again in a new process.
 * `env` names the interpreter, and is inherited by it.
 */
export function loadPython(step: TransformStep, env = process.env): StageFunction {
  if (!("module" in step.fn)) throw new Error(`Stage "${step.name}" is a built-in, not a Python module.`);
  return new PythonFunction(step, step.fn, env);
}

/** Keeps a Python process supplied with calls, and replaces it when it dies. */
class PythonFunction implements StageFunction {
  readonly timesItself = true;
  readonly mayRestart = true;
  readonly #step: TransformStep;
  readonly #target: { module: string; export: string };
  readonly #env: NodeJS.ProcessEnv;
  readonly #codec: Codec;
  #window = new Window(1);
  readonly #crashes: CrashAttribution;
  readonly #owner: CallOwner = {
    pull: (call) => this.#advance(call),
    abandon: (call) => this.#abandon(call),
  };
  readonly #signals = new WeakSet<AbortSignal>();

  /** Every call that has not had its last reply, oldest first. */
  readonly #calls = new Map<number, Call>();
  /** Of those, the ones that the process owes a reply, and its generators that wait for a pull. */
  readonly #busy = new Set<Call>();
  readonly #paused = new Set<Call>();
  #nextId = SETUP_CALL + 1;
  #setup!: { ctx: EngineContext; seed: number };
  #ready!: Ready;
  #process: PythonProcess | undefined;
  /** As the process knows them. */
  #settings: CallSettings = { concurrency: 1, timed: false };
  #restarting: Promise<void> | undefined;
  #isClosed = false;
  /** How long a call that has timed out gets to stop by itself. */
  #graceSeconds = 0;
  /**
   * A call waits while `concurrency` earlier generators are paused, since they may share the instance's state.
   * After a failure it must not: it may be the retry whose rows have to come before theirs.
   */
  #mayOvertake = false;

  constructor(step: TransformStep, target: { module: string; export: string }, env: NodeJS.ProcessEnv) {
    this.#step = step;
    this.#target = target;
    this.#env = env;
    this.#codec = codecFor(step);
    this.#crashes = new CrashAttribution(step.kind === "mapBatches");
  }

  get window(): number {
    return this.#window.size;
  }

  async setup(ctx: EngineContext): Promise<void> {
    this.#setup = { ctx, seed: ctx.random() };
    await this.#start();
    this.#checkConcurrency();
  }

  call(input: unknown, ctx: EngineContext): unknown {
    const seed = this.#ready.wantsContext ? ctx.random() : undefined;
    ctx.signal.throwIfAborted();
    const call = new Call(this.#nextId++, input, ctx, seed, this.#owner);
    const result = this.#ready.isGenerator ? call.items() : call.result();
    this.#abandonOnAbort(call.signal);
    this.#calls.set(call.id, call);
    this.#advance(call);
    return result;
  }

  onSettingsChanged(): void {
    const { concurrency, timeoutSeconds } = this.#step;
    const isKnown =
      concurrency === this.#settings.concurrency && this.#settings.timed === (timeoutSeconds !== undefined);
    if (!this.#process || isKnown) return;
    this.#process.channel.post({ op: "settings", ...this.#takeSettings() }, 1);
    this.#checkConcurrency();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const call of this.#calls.values()) this.#abandon(call, new Error("The stage was closed."));
    await this.#restarting;
    const python = this.#process;
    let wasStuck = false;
    const timer = setTimeout(() => (wasStuck = this.#busy.size > 0) && python?.kill(), ABANDONED_MS);
    try {
      await python?.close();
    } catch (error) {
      if (!wasStuck) throw error;
      this.#setup.ctx.log.warn(
        "Python was ended without closing the stage, because a call had not returned.",
      );
    } finally {
      clearTimeout(timer);
    }
  }

  async #start(): Promise<void> {
    const { ctx, seed } = this.#setup;
    const { kind, batchFormat = "numpy" } = this.#step;
    const settings = {
      ...this.#takeSettings(),
      kind,
      batchFormat,
      seed,
      codeDir: ctx.codeDir,
      module: this.#target.module,
      export: this.#target.export,
      args: JSON.stringify(ctx.args),
    };
    for (let attempt = 1; !this.#process; attempt++) {
      const began = performance.now();
      const python: PythonProcess = new PythonProcess(
        withThreadLimits(this.#env, ctx.resources.cpu),
        (message, payload) => this.#receive(python, message, payload),
      );
      try {
        this.#ready = await python.start(settings);
      } catch (error) {
        if (toFailure(error).reason === "PythonCrashed" && attempt < START_ATTEMPTS) continue;
        throw error;
      }
      // Waiting as long as a new process would take at most doubles the loss, and may spare it.
      this.#graceSeconds = Math.max(MIN_GRACE_SECONDS, (performance.now() - began) / 1000);
      this.#process = python;
      void python.ended.then((cause) => this.#onEnded(python, cause));
    }
    // They may have changed during the set-up.
    this.onSettingsChanged();
  }

  #checkConcurrency(): void {
    if (this.#step.concurrency === 1 || this.#ready.isAsync) return;
    this.#setup.ctx.notice(
      "concurrency has no effect on a Python function that is not async. " +
        'Use "async def", or lower resources.cpu to run more instances.',
    );
  }

  /** The step's settings as they are now, which the caller must tell the process. */
  #takeSettings(): CallSettings {
    const { concurrency, timeoutSeconds } = this.#step;
    if (concurrency !== this.#settings.concurrency) this.#window = new Window(concurrency);
    return (this.#settings = { concurrency, timed: timeoutSeconds !== undefined });
  }

  /** Sends what `call` needs next, or leaves it to wait for its turn. */
  #advance(call: Call): void {
    if (this.#process && !this.#crashes.isSearching) this.#send(this.#process, call);
    else this.#advanceAll();
  }

  #advanceAll(): void {
    const python = this.#process;
    if (!python) return this.#restart();
    const isSearching = this.#crashes.isSearching;
    for (const call of this.#calls.values()) {
      if (isSearching && this.#busy.size > 0) return;
      if (!this.#busy.has(call) && (call.wanted || call.received === 0)) this.#send(python, call);
    }
  }

  #send({ channel }: PythonProcess, call: Call): void {
    const { id, seed, received } = call;
    const isSearching = this.#crashes.isSearching;
    if (!this.#busy.has(call) && !this.#paused.delete(call)) {
      const before = channel.payload.bytes;
      let input: unknown;
      try {
        input = this.#codec.encode(call, channel.payload);
      } catch (error) {
        return this.#fail(call, error);
      }
      call.bytes = channel.payload.bytes - before;
      const stepwise = isSearching || undefined;
      channel.post({ op: "call", id, input, seed, stepwise }, this.#window.size / FRAMES_PER_WINDOW);
    }
    this.#busy.add(call);
    const mayPull = call.wanted && (received > 0 || this.#mayOvertake);
    if (mayPull || isSearching) channel.post({ op: "pull", id, have: received });
  }

  #receive(python: PythonProcess, message: FromPython, payload: Uint8Array): void {
    switch (message.op) {
      case "reply":
        return this.#onReply(message, payload);
      case "began":
        return this.#onBegan(python, this.#calls.get(message.id)!);
      case "log":
      case "size":
      case "read":
        void serveRequest(message, (this.#calls.get(message.id) ?? this.#setup).ctx, python.channel);
    }
  }

  /** A step is timed from when Python begins it, so that waiting in its queue costs nothing. */
  #onBegan({ channel }: PythonProcess, call: Call): void {
    const { timeoutSeconds } = this.#step;
    if (call.isLate || timeoutSeconds === undefined) return;
    call.stopTimer();
    call.timeoutSeconds = timeoutSeconds;
    call.cancelTimer = startCallTimer(timeoutSeconds, () => {
      call.isLate = true;
      call.cancelTimer = startCallTimer(this.#graceSeconds, () => this.#killStuck());
      channel.post({ op: "cancel", id: call.id }, 1);
    });
  }

  #onReply(reply: Reply, payload: Uint8Array): void {
    const call = this.#calls.get(reply.id)!;
    const wasSearching = this.#crashes.isSearching;
    call.seconds += reply.seconds;
    call.bytes += reply.bytes;
    this.#window.observe(call.seconds, call.bytes);
    const { isLate } = call;
    call.stopTimer();
    if (isLate) call.end({ error: timeoutError(call.timeoutSeconds) });
    if (isLate || reply.error !== undefined) this.#allowOvertaking();
    if (!call.settled) this.#deliver(call, reply, payload);

    if (!reply.more) {
      this.#forget(call);
      this.#crashes.survived();
    } else if (!call.settled) {
      // A settled call has been cancelled, and is owed one more reply.
      this.#busy.delete(call);
      this.#paused.add(call);
    }
    if (wasSearching) this.#advanceAll();
  }

  #deliver(call: Call, { value, items, more, error, at }: Reply, payload: Uint8Array): void {
    const decode = (output: unknown) => this.#codec.decode(output, call, payload, at);
    try {
      if (items) call.deliver(items.map(decode), !more && error === undefined);
      else if (error === undefined) call.resolve(decode(value));
      if (error !== undefined) call.end({ error: new JobError("StageFailed", error) });
    } catch (unreadable) {
      this.#abandon(call, unreadable);
    }
  }

  #onEnded(python: PythonProcess, cause: string): void {
    if (this.#process !== python) return;
    const culprit = this.#crashes.crashed([...this.#busy]);
    if (culprit) this.#fail(culprit, new JobError("PythonCrashed", `Python ${cause}`));
    else if (!this.#isClosed) this.#setup.ctx.log.warn(`Starting Python again, because it ${cause}`);
    this.#dropProcess();
  }

  #killStuck(): void {
    const running = [...this.#calls.values()].filter((call) => call.cancelTimer);
    // An async function that blocks its event loop makes all the calls in flight late.
    if (running.length === 1) this.#fail(running[0]!, timeoutError(running[0]!.timeoutSeconds));
    else this.#crashes.isolate(running);
    const python = this.#process!;
    python.channel.close();
    python.kill();
    // The new process may need the old one's GPU memory.
    this.#restarting = python.ended.then(() => {
      this.#restarting = undefined;
      this.#restart();
    });
    this.#dropProcess();
  }

  #dropProcess(): void {
    this.#process = undefined;
    this.#busy.clear();
    this.#paused.clear();
    for (const call of this.#calls.values()) {
      call.stopTimer();
      if (call.settled) this.#forget(call);
      else call.restart();
    }
    this.#restart();
  }

  #restart(): void {
    if (this.#restarting || this.#isClosed || this.#calls.size === 0) return;
    this.#restarting = this.#start().then(
      () => {
        this.#restarting = undefined;
        this.#advanceAll();
      },
      (cause: unknown) => {
        this.#restarting = undefined;
        const message = `Python had to be started again, and failed: ${toFailure(cause).message}`;
        for (const call of this.#calls.values())
          this.#fail(call, new JobError("SetupFailed", message, { cause }));
      },
    );
  }

  #abandonOnAbort(signal: AbortSignal): void {
    if (this.#signals.has(signal)) return;
    this.#signals.add(signal);
    // A new signal means a new task, which has nothing to retry yet.
    if (this.#calls.size === 0) this.#mayOvertake = false;
    const onAbort = () => {
      for (const call of this.#calls.values()) if (call.signal === signal) this.#abandon(call, signal.reason);
    };
    signal.addEventListener("abort", onAbort, { once: true });
  }

  #allowOvertaking(): void {
    if (this.#mayOvertake) return;
    this.#mayOvertake = true;
    for (const { id, wanted, received } of this.#busy) {
      if (wanted && received === 0) this.#process?.channel.post({ op: "pull", id, have: 0 });
    }
  }

  #abandon(call: Call, error?: unknown): void {
    this.#allowOvertaking();
    if (call.settled) return;
    call.end(error === undefined ? undefined : { error });
    if (this.#paused.delete(call)) this.#busy.add(call);
    if (this.#busy.has(call)) this.#process?.channel.post({ op: "cancel", id: call.id });
    else this.#forget(call);
  }

  #fail(call: Call, error: unknown): void {
    this.#allowOvertaking();
    call.end({ error });
    this.#forget(call);
  }

  #forget(call: Call): void {
    call.stopTimer();
    this.#calls.delete(call.id);
    this.#busy.delete(call);
    this.#crashes.forget(call);
  }
}

/** Does for Python's `ctx` what the real one does. */
async function serveRequest(message: Request, ctx: Context, channel: Channel): Promise<void> {
  if (message.op === "log") return ctx.log[message.level](message.message);
  const { request } = message;
  try {
    const object = ctx.open(message.url);
    const result = await (message.op === "size" ? object.size() : object.read(message.start, message.end));
    const value = typeof result === "number" ? result : { $: "bytes", ...channel.payload.add([result]) };
    channel.post({ op: "answer", request, value }, 1);
  } catch (error) {
    channel.post({ op: "answer", request, failure: toFailure(error) }, 1);
  }
}
