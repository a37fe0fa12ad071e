import type { Step } from "../../protocol/plan.ts";
import { sumOf } from "../../support/iterables.ts";
import { formatDuration } from "../../support/units.ts";
import { runsCode, sightingOf, stuckSteps, workOf } from "../model/activity.ts";
import { type Attempt, awaitsCredit, type Sighting, type Worker } from "../model/stage.ts";
import { describeTask } from "../recovery/failures.ts";
import type { State } from "../state.ts";
import { describeWait } from "./waits.ts";

/** Each warning about one thing comes after this many times the wait of the last. */
const BACKOFF = 4;
const MAX_WAITS_LISTED = 5;

interface StallWarning {
  stage?: string;
  message: string;
}

/** Finds calls, set-ups and whole jobs that have stalled. They may only be slow, so it warns and stops nothing. */
export class StallDetector {
  readonly #afterSeconds: number;
  readonly #attempts = new WeakMap<Attempt, Sighting>();
  readonly #setUps = new WeakMap<Worker, number>();
  /** The wait at which a stage's calls, or its set-ups, are next worth a warning. */
  readonly #due = new Map<string, number>();
  #job = { at: 0, work: -1, due: 0 };

  constructor(afterSeconds: number) {
    this.#afterSeconds = afterSeconds;
  }

  /** Call it about once a second. */
  check(state: State, now: number): StallWarning[] {
    const attempts = [...state.job.attempts.values()].filter((attempt) => this.#isComputing(attempt));
    const setUps = [...state.cluster.instances.values()].filter((worker) => worker.state === "starting");
    const warnings = [
      ...attempts.flatMap((attempt) => this.#checkAttempt(attempt, now) ?? []),
      ...setUps.flatMap((worker) => this.#checkSetUp(worker, now) ?? []),
    ];
    // While anything computes, a stall is that attempt's or set-up's to explain.
    const work = attempts.length + setUps.length > 0 ? -1 : jobWork(state);
    if (work < 0 || work !== this.#job.work) this.#job = { at: now, work, due: this.#afterSeconds };
    if (now - this.#job.at < this.#job.due) return warnings;
    this.#job.due *= BACKOFF;
    return [{ message: describeJob(state, now - this.#job.at) }];
  }

  /** Time in which an attempt waits for credit, its turn or consumers is not held against it. */
  #isComputing(attempt: Attempt): boolean {
    const waits =
      attempt.startedAt === undefined || awaitsCredit(attempt) || attempt.worker.stage.input.isPacedOutside;
    if (waits) this.#attempts.delete(attempt);
    return !waits;
  }

  #checkAttempt(attempt: Attempt, now: number): StallWarning | undefined {
    const seen = this.#attempts.get(attempt);
    if (seen?.work !== workOf(attempt)) return void this.#attempts.set(attempt, sightingOf(attempt, now));
    const seconds = now - seen.at;
    if (seconds < this.#afterSeconds) return undefined;
    const { stage } = attempt.worker;
    const steps = stuckSteps(stage, seen.usage, attempt.usage);
    const untimed = steps.filter((step) => runsCode(step) && seconds >= 2 * (step.timeoutSeconds ?? 0));
    if (steps.some(runsCode) && untimed.length === 0) return undefined;
    if (!this.#isDue(`call ${stage.id}`, seconds)) return undefined;
    const message = `${describeTask(stage, attempt.task)} has made no progress for ${formatDuration(seconds)}.`;
    return {
      stage: untimed.length === 1 ? untimed[0]!.name : stage.spec.name,
      message: `${message} ${advise(untimed, attempt.usage !== undefined)}`,
    };
  }

  #checkSetUp(worker: Worker, now: number): StallWarning | undefined {
    if (!this.#setUps.has(worker)) this.#setUps.set(worker, now);
    const seconds = now - this.#setUps.get(worker)!;
    const { id, name } = worker.stage.spec;
    if (!this.#isDue(`setup ${id}`, seconds)) return undefined;
    const message =
      `An instance of stage "${name}" has been setting up for ${formatDuration(seconds)}. ` +
      "Unless it is fetching or loading a large model, see what its set-up waits for.";
    return { stage: name, message };
  }

  #isDue(key: string, seconds: number): boolean {
    if (seconds < (this.#due.get(key) ?? this.#afterSeconds)) return false;
    this.#due.set(key, seconds * BACKOFF);
    return true;
  }
}

function jobWork({ job: { started, stages, attempts } }: State): number {
  const listed = sumOf(stages, ({ progress }) => progress.splits.length + progress.endedTasks);
  return started + listed + sumOf(attempts.values(), workOf);
}

function advise(steps: Step[], hasBegun: boolean): string {
  if (steps.length === 0) return "It is reading or writing: check that storage answers.";
  const names = steps.map(({ name }) => `"${name}"`).join(" or ");
  if (steps.every(({ timeoutSeconds }) => timeoutSeconds !== undefined))
    return `The code of stage ${names} has not finished loading, which timeoutSeconds does not limit.`;
  const what = hasBegun ? "" : ", or its module has not finished loading";
  return `A call of stage ${names} has not returned${what}. If it is not just slow, set timeoutSeconds on that stage.`;
}

function describeJob(state: State, seconds: number): string {
  const waits = state.job.stages.flatMap((stage) => {
    const wait = !stage.isOpen || stage.input.isInternal ? undefined : describeWait(state, stage);
    return wait ? ` Stage "${stage.spec.name}": ${wait.message}` : [];
  });
  return `The job has made no progress for ${formatDuration(seconds)}.${waits.slice(0, MAX_WAITS_LISTED).join("")}`;
}
