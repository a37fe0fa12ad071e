import type { Pool } from "../plan/plan.ts";
import type { ExecutorMessage } from "../protocol/messages.ts";
import { createState } from "../scheduler/create-state.ts";
import type { Span } from "../scheduler/events.ts";
import { createLedger } from "../scheduler/ledger.ts";
import { spanOf } from "../scheduler/runs.ts";
import type { State } from "../scheduler/state.ts";
import { Directory } from "../serve/directory.ts";
import { deferred } from "../support/async.ts";
import { environment } from "../support/environment.ts";
import { InvalidJobError, JobError, messageOf, toFailure } from "../support/errors.ts";
import { redactor } from "../support/redact.ts";
import type { Driver, DriverOptions, LineageHead, Outcome } from "./api.ts";
import { stopClaims } from "./claim-sinks.ts";
import { Conductor } from "./conductor.ts";
import { writeDeadLetters } from "./dead-letters.ts";
import { finishRun } from "./finish-run.ts";
import { FencedError } from "./journal/journal.ts";
import { lineageHead } from "./lineage-head.ts";
import { type OpenRun, openRun } from "./open-run.ts";
import { type ExecutorHandler, ExecutorServer } from "./server.ts";
import type { AttemptSpan, Snapshot } from "./snapshot.ts";
import { takeSnapshot } from "./take-snapshot.ts";
import { Tally } from "./tally.ts";

/** Listens for executors, and runs or resumes the job. It resolves as soon as it listens. */
export async function startDriver(options: DriverOptions): Promise<Driver> {
  const driver = new JobDriver(options);
  await driver.start();
  return driver;
}

/** The life of one driver: open the run, conduct it, and end it in exactly one way. */
class JobDriver implements Driver {
  port = 0;
  readonly #outcome = deferred<Outcome>();
  readonly outcome = this.#outcome.promise;
  readonly #options: DriverOptions;
  readonly #tally: Tally;
  readonly #server: ExecutorServer;
  readonly #directory?: Directory;
  readonly #startedAt = Date.now();
  #run?: OpenRun;
  #conductor?: Conductor;
  #phase: Snapshot["phase"] = "Pending";
  #isEnding = false;
  #progress = 0;

  constructor(options: DriverOptions) {
    this.#tally = new Tally(options.log);
    this.#options = { ...options, log: this.#tally.log };
    this.#directory = options.serve && new Directory(options.serve.token);
    const onRequest = this.#directory?.before(options.onRequest) ?? options.onRequest;
    this.#server = new ExecutorServer({ ...this.#options, onRequest });
  }

  async start(): Promise<void> {
    this.port = await this.#server.listen();
    openRun(this.#options)
      .then((run) => this.#conduct(run))
      .catch((error: unknown) => this.#fail(error));
  }

  snapshot(): Snapshot {
    const scheduled = takeSnapshot(
      this.#conductor?.state ?? blankState(this.#options),
      this.#conductor?.now() ?? 0,
    );
    this.#progress = Math.max(this.#progress, Math.min(scheduled.progress, 0.999));
    const { endpoint, secretName } = this.#options.serve ?? {};
    const snapshot: Snapshot = {
      ...scheduled,
      ...this.#tally.snapshot(),
      job: this.#options.job,
      phase: this.#phase,
      startedAt: this.#startedAt,
      at: Date.now(),
      epoch: this.#run?.journal.epoch ?? 0,
      progress: this.#progress,
      serve: scheduled.serve && { endpoint, secretName, ...scheduled.serve },
    };
    return this.#phase === "Succeeded" ? asSucceeded(snapshot) : snapshot;
  }

  async committed(): Promise<{ snapshot: Snapshot; lineage?: LineageHead }> {
    const snapshot = this.snapshot();
    if (!this.#run) return { snapshot };
    const { journal, ledger } = this.#run;
    const head = lineageHead(ledger);
    try {
      await journal.commit();
    } catch (error) {
      this.#fail(error);
      await this.outcome;
      return { snapshot };
    }
    return {
      snapshot,
      lineage: { epoch: journal.epoch, journal: { url: journal.url, position: journal.position }, ...head },
    };
  }

  running(): AttemptSpan[] {
    if (!this.#conductor || this.#isEnding) return [];
    const now = this.#conductor.now();
    const runs = [...this.#conductor.state.runs.values()].filter(({ startedAt }) => startedAt !== undefined);
    return runs.map((run) => this.#toWallClock(spanOf(now, run, "finished")));
  }

  setPools(pools: Pool[]): void {
    this.#options.pools = pools;
    this.#conductor?.feed({ kind: "poolsChanged", pools });
  }

  interrupt(): void {
    this.#end(async () => {
      await this.#run?.journal.commit();
      return { kind: "interrupted" };
    });
  }

  async close(): Promise<void> {
    await this.#directory?.close();
    await this.#server.close();
  }

  #conduct(run: OpenRun): void {
    if (this.#isEnding) return void stopClaims(run.claims);
    this.#run = run;
    this.#phase = "Running";
    const conductor = new Conductor(this.#options, run, this.#server, {
      onSpan: (span) => this.#options.onSpan?.(this.#toWallClock(span)),
      onSkipped: (rows) => this.#tally.addSkipped(rows),
      onWarnings: (warnings) => this.#tally.addWarnings(warnings),
      onFinish: () => this.#succeed(run),
      onError: (error) => this.#fail(error),
    });
    this.#conductor = conductor;
    if (run.succeeded) return this.#succeed(run);
    conductor.start();
    if (!this.#isEnding) this.#server.handle(this.#handlerFor(run, conductor));
  }

  #handlerFor(opened: OpenRun, conductor: Conductor): ExecutorHandler {
    const { journal, scratchUrl, lettersUrl } = opened;
    const [{ run }, { plan }] = [opened.head, opened.ledger];
    const { job, codeDir } = this.#options;
    const context = { job, run, plan, codeDir, scratchUrl, lettersUrl };
    return {
      onHello: (hello, link) => {
        link.send({
          kind: "welcome",
          epoch: journal.epoch,
          context,
          leaseSeconds: this.#server.leaseSeconds,
        });
        conductor.feed({
          ...hello,
          kind: "executorJoined",
          instances: hello.run === run ? hello.instances : [],
          holdings: hello.run === run && plan.transport === "direct" ? hello.holdings : undefined,
        });
      },
      onMessage: (name, message) => {
        if (message.kind === "heartbeat") this.#tally.addStorage(message.storage);
        else if (message.kind === "notice") this.#tally.notice(message.stage, message.message);
        else if (message.kind === "warnings") this.#tally.addWarnings(message.warnings);
        else if (message.kind === "listening") this.#announce(run, conductor, message);
        else if (message.kind === "spilled") conductor.feed({ ...message, name });
        else if (message.kind === "released")
          conductor.releases.onReleased(name, message.request, message.stored);
        else conductor.feed(message.kind === "draining" ? { kind: "executorDraining", name } : message);
      },
      onLost: (name) => {
        conductor.feed({ kind: "executorLost", name });
        conductor.releases.onLost(name);
      },
    };
  }

  #announce(
    run: string,
    { state }: Conductor,
    { attempt, host, port, key }: ExecutorMessage & { kind: "listening" },
  ): void {
    const runner = state.runs.get(attempt)?.runner;
    if (runner)
      this.#directory?.announce({ run, host, port, key }, () => runner.phase === "ready" && !runner.isSpent);
  }

  #succeed(run: OpenRun): void {
    this.#end(async () => {
      if (!run.succeeded) await finishRun(run, this.#options.log);
      return { kind: "succeeded" };
    });
  }

  #fail(error: unknown): void {
    this.#end(async () => {
      // What was done stays resumable, and the rows that broke the budget can be looked at.
      if (this.#run && !(error instanceof FencedError)) {
        const run = this.#run;
        await run.journal
          .commit()
          .then(() => this.#conductor?.removeGarbage())
          .then(() => writeDeadLetters(run, this.#options.log))
          .catch((second: unknown) => {
            // A driver that has been replaced sees failures that are not the job's.
            if (second instanceof FencedError) throw second;
            if (second !== error)
              this.#options.log.warn(`Could not save the job's progress: ${messageOf(second)}`);
          });
      }
      throw error;
    });
  }

  #end(ending: () => Promise<Outcome>): void {
    if (this.#isEnding) return;
    this.#isEnding = true;
    this.#conductor?.stop();
    void ending()
      .catch((error: unknown) => this.#outcomeOf(error))
      .then(async (outcome) => {
        if (this.#run) await stopClaims(this.#run.claims);
        // Executors of a driver that was interrupted or replaced wait for the next one.
        if (outcome.kind === "succeeded" || outcome.kind === "failed") {
          this.#phase = outcome.kind === "succeeded" ? "Succeeded" : "Failed";
          this.#directory?.end(outcome.kind === "failed" ? outcome.failure : undefined);
          this.#server.dismiss();
        }
        this.#tally.logWarnings();
        this.#outcome.resolve(outcome);
      });
  }

  async #outcomeOf(error: unknown): Promise<Outcome> {
    const fence = await this.#run?.journal.checkFence().catch((found: unknown) => found);
    if (error instanceof FencedError || fence instanceof FencedError) return { kind: "fenced" };
    if (error instanceof Error && !(error instanceof JobError))
      this.#options.log.error(error.stack ?? error.message);
    const failure = toFailure(error);
    // A custom source's failure to list its splits has passed no executor.
    failure.message = redactor(environment())(failure.message);
    this.#tally.addProblem("error", failure.message);
    return { kind: "failed", failure, invalid: error instanceof InvalidJobError };
  }

  #toWallClock(span: Span): AttemptSpan {
    const at = (seconds: number) => this.#conductor!.startedAt + 1000 * Math.min(seconds, span.endedAt);
    const pauses = span.pauses.map(([from, to]): [number, number] => [at(from), at(to)]);
    const computedAt = span.computedAt === undefined ? undefined : at(span.computedAt);
    return { ...span, startedAt: at(span.startedAt), computedAt, endedAt: at(span.endedAt), pauses };
  }
}

/** For the snapshots taken while the journal is being read. */
function blankState({ plan, pools }: DriverOptions): State {
  const settings = { epoch: 0, executorWaitSeconds: 0, locate: () => "", isStored: () => false };
  return createState({ ledger: createLedger(plan), pools, ...settings });
}

/** The last partitions go with their folder, which the scheduler does not hear of. */
function asSucceeded(snapshot: Snapshot): Snapshot {
  return {
    ...snapshot,
    progress: 1,
    stages: snapshot.stages.map((stage) => ({ ...stage, done: true, waiting: undefined, bufferedBytes: 0 })),
    buffer: { ...snapshot.buffer, bytes: 0, spilledBytes: 0 },
  };
}
