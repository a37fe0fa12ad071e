import { freeReleased } from "./buffer.ts";
import { firstOf } from "./collections.ts";
import { resumePaused } from "./credits.ts";
import type { WaitReason } from "./events.ts";
import { updateForecasts } from "./forecast.ts";
import { isUnwanted } from "./ledger.ts";
import { freeExecutor, idleInstance } from "./placement.ts";
import { planRebuilds } from "./rebuild.ts";
import { checkAnyPassed } from "./recovery/skips.ts";
import { releaseOverdue } from "./recovery/withhold.ts";
import { countsOf } from "./reports.ts";
import { isStill, rescue } from "./rescue.ts";
import { isIdle, stopInstance } from "./runners.ts";
import { abortRun } from "./runs.ts";
import { hasAllEpochs, tendServing } from "./serving.ts";
import { isTrickle, smallBytes } from "./sizing.ts";
import { startWork, warmUp } from "./start-work.ts";
import { isOver, isSource, openRuns, record, type Stage, type State, untakenUnits } from "./state.ts";

const FORECAST_SECONDS = 0.1;

/** Does all that the last event has made possible. */
export function dispatch(state: State): void {
  if (state.now - state.forecastAt >= FORECAST_SECONDS) updateForecasts(state);
  // Starting a task can reach a limit or reveal a lost input, and either changes what else should run.
  do {
    for (const stage of state.stages) closeStage(state, stage);
    if (state.rebuilds.stale) planRebuilds(state);
    if (state.over) return;
    freeReleased(state);
    for (const stage of state.stages) finishStage(state, stage);
    if (state.over) return;
    if (!state.rescuing) advance(state);
    for (const stage of state.stages) releaseOverdue(state, stage);
    if (state.rebuilds.stale || hasLoosePartitions(state)) continue;
    const wasRescuing = state.rescuing;
    rescue(state);
    if (wasRescuing && !state.rescuing) state.rebuilds.stale = true;
  } while (!state.over && (state.rebuilds.stale || hasLoosePartitions(state)));

  state.stillSince = isStill(state) ? (state.stillSince ?? state.now) : undefined;
  finishJob(state);
}

function finishJob(state: State): void {
  if (state.over || state.instances.size + state.runs.size > 0 || !state.stages.every(({ done }) => done))
    return;
  state.over = true;
  state.commands.push({ kind: "finish" });
}

function hasLoosePartitions({ released, rebuilds }: State): boolean {
  return firstOf(released, (partition) => !rebuilds.pinned.has(partition)) !== undefined;
}

/** A closed stage drops its queue. One whose consumers are all closed also stops its tasks. */
function closeStage(state: State, stage: Stage): void {
  if (!stage.book.closed || stage.done) return;
  if (stage.queue.rows > 0) stage.queue.clear();
  if (stage.book.openTasks === 0 || !isUnwanted(state.ledger, stage.spec)) return;
  const running = openRuns(stage).reverse();
  const tasks = [...running.map(({ task }) => task), ...stage.pending.keys()];
  for (const [at, task] of tasks.entries()) {
    record(state, {
      kind: "ended",
      task: task.id,
      how: "cut",
      steps: countsOf(stage, task, running[at]),
      files: [],
    });
    state.troubles.delete(task);
  }
  for (const run of running) abortRun(state, run);
  stage.pending.clear();
  state.rebuilds.stale = true;
}

function hasAllInput(stage: Stage): boolean {
  if (stage.serving) return hasAllEpochs(stage);
  return (
    stage.book.closed || (isSource(stage) ? stage.book.listed : stage.producers.every(({ done }) => done))
  );
}

function finishStage(state: State, stage: Stage): void {
  const { book } = stage;
  if (stage.serving) tendServing(state, stage);
  if (!stage.done && hasAllInput(stage) && book.openTasks === 0 && untakenUnits(stage) === 0) {
    checkAnyPassed(state, stage);
    if (state.over) return;
    stage.done = true;
    stage.reserve = state.plan.partitionSize;
    if (!stage.repeats) state.commands.push({ kind: "stageDone", stage: stage.id });
  }
  if (!isOver(stage) || !stage.spec.instances || state.rebuilds.replays[stage.id]!.size > 0) return;
  for (const runner of stage.runners) if (isIdle(runner)) stopInstance(state, runner);
}

/** Slots go first to paused tasks, and then to the stages with the fewest buffered output bytes. */
function advance(state: State): void {
  resumePaused(state, false);
  const open = state.stages.filter((stage) => !stage.done || state.rebuilds.replays[stage.id]!.size > 0);
  const ranks = state.stages.map((stage) => rankOf(state, stage));
  open.sort((a, b) => ranks[a.id]! - ranks[b.id]! || b.id - a.id);
  let cpuIsWanted = false;
  for (const stage of open) {
    // An instance that is given its next task early keeps its CPU, which a stage ahead of it may be waiting for.
    stage.waiting = startWork(state, stage, !cpuIsWanted || stage.needs.cpu === 0);
    cpuIsWanted ||= stage.waiting === "NoCpu";
    warmUp(state, stage);
  }
  resumePaused(state, true);
  state.freed.clear();
  for (const stage of state.stages) {
    if (stage.done && state.rebuilds.replays[stage.id]!.size === 0) stage.waiting = undefined;
    countWait(state, stage);
  }
}

/** Small amounts count as none, so that the stage further downstream wins and rows leave the pipeline. */
function rankOf(state: State, stage: Stage): number {
  if (isTrickle(state, stage)) return Number.MAX_SAFE_INTEGER;
  const bytes = stage.buffered - stage.deleting;
  return bytes < smallBytes(state) ? 0 : bytes;
}

function countWait(state: State, stage: Stage): void {
  const reason = costlyWait(state, stage);
  const { counting, stats } = stage;
  if (reason === counting) return;
  if (counting)
    stats.waitSeconds[counting] = (stats.waitSeconds[counting] ?? 0) + state.now - stage.countingSince;
  stage.counting = reason;
  stage.countingSince = state.now;
}

/** Lack of input costs nothing while there is no slot to run it on. */
function costlyWait(state: State, stage: Stage): WaitReason | undefined {
  const { waiting } = stage;
  if (stage.refused) return "BufferFull";
  if (waiting !== "NoInput" && waiting !== "FillingBatch") return waiting;
  if (isSource(stage) && stage.book.listed) return undefined;
  const slot = stage.spec.instances ? idleInstance(stage) : freeExecutor(state, stage);
  return slot ? waiting : undefined;
}
