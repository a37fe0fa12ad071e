import { firstOf } from "./collections.ts";
import type { WaitReason } from "./events.ts";
import { chooseDevices, hasCpu, hold, lack, lackOfHeld } from "./slots.ts";
import { type Executor, isSource, type Runner, type Stage, type State, untakenUnits } from "./state.ts";

/** One whose last output is being stored, one that computes, and one whose input is being fetched. */
const RUNS_PER_INSTANCE = 3;

function takesWork({ phase, executor, runs, stage, isSpent }: Runner): boolean {
  if (phase !== "ready" || executor.leaving || isSpent) return false;
  if (stage.serving) return runs.every((run) => run.absorbed && !run.aborting);
  if (runs.length >= RUNS_PER_INSTANCE) return false;
  const hasNext = runs.filter((run) => !run.last).length > 1;
  return !hasNext && runs.every((run) => run.asking === undefined && !run.aborting);
}

export function isFreeInstance(runner: Runner, borrowAny = false): boolean {
  const { runs, executor, stage } = runner;
  return takesWork(runner) && runs.every((run) => run.last) && hasCpu(executor, stage, borrowAny);
}

/** An instance that could compute at once. */
export function idleInstance(stage: Stage, borrowAny = false): Runner | undefined {
  const isFree = (runner: Runner) => isFreeInstance(runner, borrowAny);
  return borrowAny ? firstOf(stage.runners, isFree) : stage.idleInstances.find(isFree);
}

/** An instance that could fetch its next input while it computes. */
export function busyInstance(stage: Stage): Runner | undefined {
  const isLastInput = isSource(stage) ? stage.book.listed : stage.producers.every(({ done }) => done);
  // At the tail, work bound to a busy instance could have gone to one that is free sooner.
  if (isLastInput && stage.runners.size > 1 && readyTasks(stage) < stage.runners.size) return undefined;
  return stage.busyInstances.find((runner) => takesWork(runner) && runner.runs.some((run) => !run.last));
}

/** An executor with room for one more runner of the stage. */
export function freeExecutor(state: State, stage: Stage, borrowAny = false): Executor | undefined {
  const found = stage.freeExecutors.find((executor) => !lack(executor, stage));
  if (found || !borrowAny) return found;
  return firstOf(state.executors.values(), (one) => one.hosts.has(stage) && !lack(one, stage, true));
}

/** What is missing where `freeExecutor` found nothing. */
export function shortage(stage: Stage): WaitReason {
  if (stage.capacity === 0) return "NoExecutor";
  const { gpu, memory, holds } = stage.needs;
  if (gpu > 0) return "NoGpu";
  if (!holds) return "NoCpu";
  const host = firstOf(stage.runners)?.executor;
  if (host) return lackOfHeld(host, stage) ?? "NoCpu";
  return memory > 0 ? "NoMemory" : "NoCustomResource";
}

/** The most tasks that the stage's input could make now. */
export function readyTasks(stage: Stage): number {
  const units = untakenUnits(stage);
  return stage.pending.size + (isSource(stage) ? units : Math.ceil(units / stage.spec.batchRows));
}

export function atMaxInstances({ spec, runners }: Stage): boolean {
  return runners.size >= (spec.instances?.max ?? Infinity);
}

/** Whether one more instance would have work, and would repay its set-up. */
export function worthAnInstance(stage: Stage): boolean {
  const { runners, starting, profile, forecast } = stage;
  if (runners.size === 0) return true;
  if (readyTasks(stage) <= starting) return false;
  if (forecast.remainingSeconds === undefined || profile.setupSeconds === undefined) return true;
  return forecast.remainingSeconds / runners.size > profile.setupSeconds;
}

/** Whether a further runner of the stage here would leave an unfinished stage no room for its first. */
export function crowdsOut(state: State, stage: Stage, executor: Executor): boolean {
  if (!stage.needs.holds || stage.runners.size === 0 || !state.policy.capped) return false;
  const unplaced = state.stages.filter(
    ({ needs, done, runners }) => needs.holds && !done && runners.size === 0,
  );
  if (!unplaced.some((other) => executor.hosts.has(other))) return false;
  unplaced.sort((a, b) => b.needs.gpu - a.needs.gpu || b.needs.memory - a.needs.memory);
  const pack = unplaced[0]!.needs.gpu > stage.needs.gpu;
  const gpus = chooseDevices(executor, stage.needs, pack)!;
  const before = countPlaced(state, unplaced);
  hold(executor, stage.needs, gpus, 1);
  const after = countPlaced(state, unplaced);
  hold(executor, stage.needs, gpus, -1);
  return after < before;
}

/** How many of the stages could each be given a runner. It leaves the executors as they were. */
function countPlaced(state: State, [stage, ...rest]: Stage[]): number {
  if (!stage) return 0;
  const fits = (one: Executor) => one.hosts.has(stage) && !one.leaving && !lackOfHeld(one, stage);
  const executor = firstOf(state.executors.values(), fits);
  if (!executor) return countPlaced(state, rest);
  const gpus = chooseDevices(executor, stage.needs, true)!;
  hold(executor, stage.needs, gpus, 1);
  const others = countPlaced(state, rest);
  hold(executor, stage.needs, gpus, -1);
  return others + 1;
}
