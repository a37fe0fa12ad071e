import type { PhysicalStage } from "../../protocol/plan.ts";
import type { Attempt, RunContext } from "../../protocol/work.ts";
import type { WorkerCommand, WorkerReport } from "../../protocol/worker-channel.ts";
import { takeStorageUsage } from "../../storage/registry.ts";
import { isS3Url } from "../../storage/url.ts";
import { type Failure, toFailure } from "../../support/errors.ts";
import type { LogFields } from "../../support/log.ts";
import { takeWarnings } from "../../support/warnings.ts";
import type { Watch } from "../failures/call-monitor.ts";
import type { Host } from "../operators/scope.ts";
import { type PartitionStore, partitionStore } from "../partitions/store.ts";
import { Execution } from "./attempt.ts";
import { Functions } from "./functions.ts";

const PROGRESS_MS = 1000;
const THREAD_LIMITS = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"];
const UNSET_THREAD_LIMITS = THREAD_LIMITS.filter((name) => process.env[name] === undefined);

function limitThreads({ resources }: PhysicalStage): void {
  for (const name of UNSET_THREAD_LIMITS) process.env[name] = String(Math.max(1, Math.floor(resources.cpu)));
}

/** Carries out an executor's commands for one run. Attempts compute one at a time, in the order given. */
export class Worker implements Host {
  readonly context: RunContext;
  readonly watch: Watch;
  readonly report: Host["report"];
  store: PartitionStore;
  readonly #functions = new Functions(this);
  readonly #executions = new Map<string, Execution>();
  readonly #progress = setInterval(() => this.#reportProgress(), PROGRESS_MS).unref();
  #stage: PhysicalStage | undefined;

  constructor(context: RunContext, watch: Watch, report: Host["report"]) {
    this.context = context;
    this.watch = watch;
    this.report = report;
    this.store = partitionStore(context);
  }

  /** Whose output is being printed now. */
  get logFields(): LogFields {
    const computing = [...this.#executions.values()].findLast((execution) => execution.isComputing);
    const stage = this.#functions.loading ?? this.watch.stepName ?? this.#stage?.name;
    return { stage, task: computing?.scope.attempt.task };
  }

  handle(command: Exclude<WorkerCommand, { kind: "join" }>): void {
    switch (command.kind) {
      case "setup":
        return void this.#setUp(command.stage, command.devices);
      case "start":
        return void this.#start(command.attempt);
      case "credit":
        return this.#executions.get(command.attempt)?.scope.grantCredit();
      case "abort":
        return this.#executions.get(command.attempt)?.abort();
      case "unload":
        return void this.#functions.unload();
      case "close":
        return void this.#close();
    }
  }

  #useStage(id: number): PhysicalStage {
    const stage = this.context.plan.stages[id]!;
    if (stage.resources.cpu !== this.#stage?.resources.cpu) limitThreads(stage);
    return (this.#stage = stage);
  }

  async #setUp(id: number, devices: string): Promise<void> {
    const startedAt = performance.now();
    process.env.CUDA_VISIBLE_DEVICES = devices;
    try {
      const { scratchUrl, objectStore } = this.context;
      if (objectStore || isS3Url(scratchUrl))
        this.store = new (await import("../partitions/threaded-store.ts")).ThreadedStore({
          scratchUrl,
          objectStore,
        });
      await this.#functions.of(this.#useStage(id));
      if (this.#stage!.steps[0]!.kind === "serve") await import("../operators/serve.ts");
      this.report({ kind: "ready", setupSeconds: (performance.now() - startedAt) / 1000 });
    } catch (error) {
      await this.#close(toFailure(error));
    }
  }

  async #start(attempt: Attempt): Promise<void> {
    this.#useStage(attempt.stage);
    const earlier = [...this.#executions.values()].map(({ scope }) => scope.computed.promise);
    const execution = new Execution(this, attempt, this.#functions);
    this.#executions.set(attempt.id, execution);
    const outcome = await execution.run(earlier.length > 0 ? Promise.all(earlier).then(() => {}) : undefined);
    this.#executions.delete(attempt.id);
    if (this.#executions.size === 0) this.watch.follow([]);
    this.report(...execution.scope.unsent, ...counterReports(), outcome);
  }

  #reportProgress(): void {
    const reports = counterReports();
    for (const { isComputing, scope } of this.#executions.values()) {
      if (isComputing)
        reports.push({ kind: "progress", attempt: scope.attempt.id, usage: scope.meter.usage() });
    }
    if (reports.length > 0) this.report(...reports);
  }

  async #close(failure?: Failure): Promise<void> {
    clearInterval(this.#progress);
    for (const execution of this.#executions.values()) execution.abort();
    const closeFailure = await this.#functions.close().then(() => undefined, toFailure);
    this.report(...counterReports(), { kind: "closed", failure: failure ?? closeFailure });
  }
}

function counterReports(): WorkerReport[] {
  const [usage, warnings] = [takeStorageUsage(), takeWarnings()];
  const reports: WorkerReport[] = usage.length > 0 ? [{ kind: "storage", usage }] : [];
  return warnings.length > 0 ? [...reports, { kind: "warnings", warnings }] : reports;
}
