import * as nodeModule from "node:module";
import { availableParallelism } from "node:os";
import type { Resources } from "../plan/plan.ts";
import { EXECUTOR_SETTINGS_ENV, TOKEN_ENV } from "../protocol/executor-env.ts";
import { SupervisedWorker, type Supervisor } from "./supervised-worker.ts";

/** An idle worker beyond one for each CPU slot exits after this long. */
const SURPLUS_IDLE_MS = 10_000;

function workerEnv(): NodeJS.ProcessEnv {
  const { [TOKEN_ENV]: _token, [EXECUTOR_SETTINGS_ENV]: _settings, ...env } = process.env;
  const cache = nodeModule.enableCompileCache?.().directory;
  // A stage sees only the GPUs that it asked for, and an instance is given those when it sets up.
  return { ORT_DISABLE_TELEMETRY: "1", NODE_COMPILE_CACHE: cache, ...env, CUDA_VISIBLE_DEVICES: "" };
}

/** The executor's processes: one for each running attempt or instance, and some that wait. */
export class Pool {
  readonly workers = new Set<SupervisedWorker>();
  readonly #slots: Resources;
  readonly #supervisor: Supervisor;
  readonly #env = workerEnv();

  constructor(slots: Resources, supervisor: Supervisor) {
    this.#slots = slots;
    this.#supervisor = supervisor;
  }

  /** Starts workers before there is work. More than there are cores would only delay the first. */
  prewarm(): void {
    const wanted = Math.min(Math.ceil(this.#slots.cpu), availableParallelism()) + Math.ceil(this.#slots.gpu);
    for (let idle = this.#idle().length; idle < wanted; idle++) this.#spawn();
  }

  /** Prefers a worker that has the stage's code loaded, and keeps the unused ones for instances. */
  forTask(stage: number): SupervisedWorker {
    const idle = this.#idle();
    return (
      idle.find((worker) => worker.stage?.id === stage) ??
      idle.find((worker) => worker.stage) ??
      idle[0] ??
      this.#spawn()
    );
  }

  /** Libraries read their GPUs and thread limits once, so an instance needs a worker that has loaded none. */
  forInstance(): SupervisedWorker {
    return this.#idle().findLast((worker) => !worker.stage) ?? this.#spawn();
  }

  closeSurplus(): void {
    const newestFirst = this.#idle().sort((a, b) => b.idleSince - a.idleSince);
    for (const worker of newestFirst.slice(Math.ceil(this.#slots.cpu))) {
      if (performance.now() - worker.idleSince > SURPLUS_IDLE_MS) worker.close();
    }
  }

  #idle(): SupervisedWorker[] {
    return [...this.workers].filter((worker) => worker.isIdle);
  }

  #spawn(): SupervisedWorker {
    const worker = new SupervisedWorker(this.#env, this.#supervisor);
    this.workers.add(worker);
    return worker;
  }
}
