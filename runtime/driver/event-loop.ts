import { sourceOf } from "../connectors/read.ts";
import { planCompactions } from "../connectors/write.ts";
import type { DriverMessage } from "../protocol/messages.ts";
import type { Pool, ReadStep } from "../protocol/plan.ts";
import type { SkippedRow } from "../protocol/work.ts";
import { createState } from "../scheduler/create-state.ts";
import type { Command, Event, Garbage, Span } from "../scheduler/events.ts";
import { fitsPool } from "../scheduler/members.ts";
import { runnersIn, toNeeds } from "../scheduler/slots.ts";
import { isOver, type Stage, type State } from "../scheduler/state.ts";
import { step } from "../scheduler/step.ts";
import { storageFor } from "../storage/registry.ts";
import { joinUrl } from "../storage/url.ts";
import { environment } from "../support/environment.ts";
import { JobError } from "../support/errors.ts";
import type { Warning } from "../support/warnings.ts";
import type { DriverOptions } from "./api.ts";
import { cacheOf, listCache, readerOf } from "./cache/reader.ts";
import { commitCache } from "./commit/finish-run.ts";
import { knownSchema, sinkStep } from "./commit/results.ts";
import { Stalls } from "./report/stalls.ts";
import type { OpenRun } from "./resume/open-run.ts";
import { Releases } from "./transport/releases.ts";
import type { ExecutorServer } from "./transport/server.ts";

const TICK_MS = 250;
const TICKS_PER_FENCE_CHECK = 20;
const TICKS_PER_STALL_CHECK = 4;

export interface EventLoopHooks {
  onSpan(span: Span): void;
  onSkipped(rows: SkippedRow[]): void;
  onWarnings(warnings: Warning[]): void;
  /** Every task has ended. */
  onFinish(): void;
  onError(error: unknown): void;
}

/** Feeds the scheduler its events, and carries out its commands. */
export class EventLoop {
  readonly state: State;
  /** When the scheduler's clock was at 0, in milliseconds since 1970. */
  readonly startedAt = Date.now();
  readonly releases = new Releases(
    (executor, message) => {
      const link = this.#server.link(executor);
      link?.send(message);
      return link !== undefined;
    },
    (objects, stored) => this.#isStopped || this.#watch(this.#delete(objects, stored)),
  );
  readonly #options: DriverOptions;
  readonly #run: OpenRun;
  readonly #server: ExecutorServer;
  readonly #hooks: EventLoopHooks;
  readonly #origin = performance.now();
  readonly #listings = new Map<number, AbortController>();
  readonly #stalls = new Stalls(Number(environment().HEADRACE_STALL_SECONDS) || 60);
  #garbage: Garbage[] = [];
  #isCollecting = false;
  #ticker?: NodeJS.Timeout;
  #isStopped = false;

  constructor(options: DriverOptions, run: OpenRun, server: ExecutorServer, hooks: EventLoopHooks) {
    this.#options = options;
    this.#run = run;
    this.#server = server;
    this.#hooks = hooks;
    this.state = createState({
      ledger: run.ledger,
      pools: options.pools,
      epoch: run.journal.generation,
      executorWaitSeconds: options.executorWaitSeconds,
      rejoinSeconds: options.rejoinSeconds,
      locate: (attempt, index) => joinUrl(run.scratchUrl, `${attempt}-${index}.arrow`),
      isStored: (location) => run.stored.has(location),
    });
  }

  /** Seconds on the scheduler's clock. */
  now(): number {
    return (performance.now() - this.#origin) / 1000;
  }

  start(): void {
    let ticks = 0;
    this.#ticker = setInterval(() => {
      this.feed({ kind: "tick" });
      if (this.#isStopped) return;
      const { journal } = this.#run;
      this.#watch(this.#collect());
      this.#watch(++ticks % TICKS_PER_FENCE_CHECK === 0 ? journal.checkFence() : journal.commit());
      if (ticks % TICKS_PER_STALL_CHECK !== 0) return;
      // Counted in ticks, so that time in which the machine slept is not held against a call.
      for (const { message, stage } of this.#stalls.check(this.state, (ticks * TICK_MS) / 1000))
        this.#options.log.warn(message, { stage });
    }, TICK_MS);
    this.feed({ kind: "tick" });
    for (const stage of this.state.stages) {
      const [first] = stage.spec.steps;
      if (first?.kind !== "read" || cacheOf(this.state.plan, first)?.complete === false) continue;
      this.#watch(this.#list(stage, first));
    }
  }

  stop(): void {
    this.#isStopped = true;
    clearInterval(this.#ticker);
    for (const listing of this.#listings.values()) listing.abort();
  }

  /** After a failure: the next driver must not take a partition that was found damaged for a good one. */
  async removeGarbage(): Promise<void> {
    await storageFor(this.#run.scratchUrl).remove(this.#garbage.splice(0).map(({ location }) => location));
  }

  feed(event: Event): void {
    if (this.#isStopped) return;
    try {
      const commands = step(this.state, event, this.now());
      // The ledger already shows every record, so they are appended before anything can commit or compact.
      for (const command of commands) if (command.kind === "record") this.#run.journal.append(command.record);
      for (const command of commands) this.#execute(command);
      for (const command of commands) if (command.kind === "stageDone") this.#onStageDone(command.stage);
      if (this.#garbage.length > 0 && isShortOfRoom(this.state)) this.#watch(this.#collect());
    } catch (error) {
      this.#hooks.onError(error);
    }
  }

  #execute(command: Command): void {
    switch (command.kind) {
      case "skipped":
        return this.#hooks.onSkipped(command.rows);
      case "send":
        return this.#send(command.executor, command.message);
      case "delete":
        return void this.#garbage.push(command.object);
      case "span":
        return this.#hooks.onSpan(command.span);
      case "warn": {
        const stage = command.stage === undefined ? undefined : this.state.stages[command.stage]!.spec.name;
        return this.#options.log.warn(command.message, { stage });
      }
      case "fail":
        return this.#hooks.onError(new JobError(command.failure.reason, command.failure.message));
      case "finish":
        return this.#hooks.onFinish();
      default:
    }
  }

  #send(executor: string, message: DriverMessage): void {
    const link = this.#server.link(executor);
    // A custom sink's keys and a consumer's receipts name a task, which must be the same task after any restart.
    if (
      message.kind === "start" &&
      (message.attempt.serving || sinkStep(this.state.stages[message.attempt.stage]!.spec)?.write.module)
    ) {
      const committed = this.#run.journal.commit();
      this.#watch(committed);
      link?.holdUntil(committed);
    }
    link?.send(message);
  }

  async #collect(): Promise<void> {
    if (this.#isCollecting || this.#garbage.length === 0) return;
    this.#isCollecting = true;
    const garbage = this.#garbage.splice(0);
    await this.#run.journal.commit();
    const objects = this.releases.ask(garbage);
    await storageFor(this.#run.scratchUrl).remove(objects.map(({ location }) => location));
    this.#isCollecting = false;
    this.feed({ kind: "deleted", objects });
  }

  async #delete(objects: Garbage[], stored: string[]): Promise<void> {
    await storageFor(this.#run.scratchUrl).remove(stored);
    this.feed({ kind: "deleted", objects });
  }

  async #list(stage: Stage, read: ReadStep): Promise<void> {
    if (stage.book.listed || isOver(stage) || this.#isStopped) return;
    const listing = new AbortController();
    const { signal } = listing;
    this.#listings.set(stage.id, listing);
    const { codeDir, pools } = this.#options;
    const { plan } = this.state;
    const options = {
      codeDir,
      slots: mostSlots(this.state, pools),
      partitionSize: plan.partitionSize,
      known: stage.book.splits,
      signal,
      onWarnings: (warnings: Warning[]) => this.#hooks.onWarnings(warnings),
    };
    const cache = cacheOf(plan, read);
    try {
      for await (const splits of cache
        ? listCache(stage.spec, read, cache, options)
        : sourceOf(read.read).list(read, options)) {
        if (signal.aborted) return;
        this.feed({ kind: "listed", stage: stage.id, splits, last: false });
        await this.#run.journal.keepUp();
      }
      this.feed({ kind: "listed", stage: stage.id, splits: [], last: true });
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  #onStageDone(id: number): void {
    this.#listings.get(id)?.abort();
    const { spec, book } = this.state.stages[id]!;
    if (spec.rewrites !== undefined) this.#watch(this.#openCache(this.state.stages[spec.rewrites]!));
    const rewriter = this.state.stages.find((stage) => stage.spec.rewrites === id);
    if (!rewriter || rewriter.book.listed) return;
    const rewrites = planCompactions(sinkStep(spec)!.write, book.files, knownSchema(this.state.ledger, spec));
    this.feed({
      kind: "listed",
      stage: rewriter.id,
      splits: rewrites.map((part) => ({ files: [], part })),
      last: true,
    });
  }

  /** If the finished sink is a cache, commits it and starts to read it. */
  async #openCache(sink: Stage): Promise<void> {
    const reader = readerOf(this.state.plan, sink.spec);
    if (!reader || this.#isStopped) return;
    await commitCache(this.#run, sink.spec);
    await this.#list(this.state.stages[reader.id]!, reader.steps[0] as ReadStep);
  }

  #watch(work: Promise<void>): void {
    work.catch((error: unknown) => this.#isStopped || this.#hooks.onError(error));
  }
}

/** Deletes wait for the next tick's commit, unless the room that they free is wanted sooner. */
function isShortOfRoom({ stages, plan, movingRunners, rescuing }: State): boolean {
  const wantsRoom = ({ refused, waiting, deleting }: Stage) =>
    refused || waiting === "BufferFull" || waiting === "AdmissionBudget" || deleting > plan.partitionSize / 2;
  return rescuing || movingRunners === 0 || stages.some(wantsRoom);
}

/** The most tasks of any one stage that the pools could run at once: what the splits must be able to fill. */
function mostSlots(state: State, pools: Pool[]): number {
  const slotsFor = (stage: Stage) =>
    pools
      .filter(({ name, slots }) => fitsPool(state, stage, name, toNeeds(slots)))
      .reduce((total, { max, slots }) => total + max * runnersIn(toNeeds(slots), stage.needs), 0);
  return Math.max(1, ...state.stages.map(slotsFor));
}
