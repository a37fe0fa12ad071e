import type { Attempt, Usage } from "../protocol/work.ts";
import { deleteObject, takeRoom } from "./buffer.ts";
import { unpause } from "./credits.ts";
import type { Span } from "./events.ts";
import { type Partition, partitionOf, type Slice, type Task } from "./ledger.ts";
import { checkpointBefore, historyOf, inputsBetween, remainingInputs } from "./recovery/positions.ts";
import { retractSkips } from "./recovery/skips.ts";
import { refresh, removeRunner, send } from "./runners.ts";
import { markEpochEnd, onServingEnded, servingOf } from "./serving-tasks.ts";
import { cutFor, portionFor } from "./sizing.ts";
import { isSource, record, type Run, type Runner, type Stage, type State } from "./state.ts";

/** Makes a pending task of the stage's next split, or of the head of its queue. */
export function createTask(state: State, stage: Stage): Task {
  const inputs = isSource(stage) ? [] : stage.queue.take(portionFor(state, stage));
  record(state, { kind: "created", stage: stage.id, inputs });
  const task = state.ledger.tasks.get(state.ledger.nextTask - 1)!;
  stage.pending.set(task, stage.turns++);
  if (missingInput(state, task)) state.rebuilds.stale = true;
  if (stage.serving) markEpochEnd(state, stage);
  return task;
}

/** A replay needs all the task's `inputs`. */
export function missingInput(
  { ledger, copies }: State,
  task: Task,
  inputs = remainingInputs(task),
): Partition | undefined {
  const slice = inputs.find((input) => !copies.has(partitionOf(ledger, input)));
  return slice && partitionOf(ledger, slice);
}

/** Starts a pending task, or with `rebuild` a replay that stores those of its outputs again. */
export function startRun(state: State, runner: Runner, task: Task, rebuild: Partition[] = []): void {
  const { stage } = runner;
  const replay = rebuild.length > 0;
  if (!replay) retractSkips(state, task);
  const grants = rebuild
    .map(({ index, ref }) => ({ index, bytes: ref.bytes }))
    .sort((a, b) => a.index - b.index);
  const { from, firstIndex } = checkpointBefore(task, grants[0]?.index);
  const slices = inputsBetween(task, from);
  const run: Run = {
    id: `a${state.settings.epoch}-${state.serial++}`,
    task,
    turn: stage.pending.get(task) ?? 0,
    runner,
    inputs: slices.map((slice) => {
      const partition = partitionOf(state.ledger, slice);
      return { partition, copy: state.copies.get(partition)! };
    }),
    replay,
    from,
    grants,
    nextIndex: task.outputs.length,
    last: false,
    yielding: false,
    aborting: false,
    withheld: [],
    pauses: [],
  };
  for (const { copy } of run.inputs) copy.readers++;
  for (const partition of rebuild) {
    takeRoom(state, stage, partition.ref.bytes);
    state.rebuilds.underway.add(partition);
  }
  if (replay) {
    stage.stats.replayed++;
    state.rebuilds.replays[stage.id]!.delete(task);
    state.rebuilds.stale = true;
  } else stage.pending.delete(task);
  state.runs.set(run.id, run);
  stage.runs.add(run);
  runner.runs.push(run);
  refresh(state, runner);
  send(state, runner, { kind: "start", attempt: describe(state, run, slices, firstIndex) });
}

function describe(state: State, run: Run, slices: Slice[], firstIndex: number): Attempt {
  const { id, task, runner, inputs, replay, grants } = run;
  const { stage } = runner;
  const recorded = task.outputs.slice(firstIndex, replay ? grants.at(-1)!.index + 1 : undefined);
  return {
    id,
    task: task.id,
    stage: stage.id,
    instance: runner.instance,
    epoch: task.epoch,
    serving: stage.serving && servingOf(stage),
    split: task.split === undefined ? undefined : stage.book.splits.at(task.split),
    inputs: inputs.map(({ partition, copy }, at) => {
      const { from, to } = slices[at]!;
      return { ...copy.ref, objectStore: copy.owner?.address, producer: partition.stage, from, to };
    }),
    from: run.from,
    until: task.window?.to[0],
    firstIndex,
    recorded: recorded.map(({ ref: { location: _location, bytes: _bytes, ...content } }) => content),
    recordedUntil: recorded.at(-1)?.cut?.position,
    shortBatches: recorded.flatMap(({ cut }) => cut?.shortBatches ?? []),
    rebuild: grants.map(({ index }) => index),
    history: historyOf(task),
    skipped: task.skipped.map(({ stage: name, key, emitted, print }) => ({
      stage: name,
      key,
      emitted,
      print,
    })),
    crashedCalls: state.troubles.get(task)?.crashedCalls ?? [],
    cut: cutFor(state, stage),
  };
}

export function abortRun(state: State, run: Run): void {
  if (run.aborting) return;
  run.aborting = true;
  run.runner.stage.withholding.delete(run);
  unpause(state, run);
  refresh(state, run.runner);
  send(state, run.runner, { kind: "abort", attempt: run.id });
}

/** Returns all that a run holds. A task that has not ended becomes pending again. */
export function endRun(state: State, run: Run, outcome: Span["outcome"]): void {
  const { runner, task } = run;
  const { stage } = runner;
  unpause(state, run);
  state.runs.delete(run.id);
  stage.runs.delete(run);
  runner.runs.splice(runner.runs.indexOf(run), 1);
  if (runner.instance) refresh(state, runner);
  else removeRunner(state, runner);

  for (const { partition, copy } of run.inputs) {
    copy.readers--;
    state.released.add(partition);
  }
  for (const { index, bytes } of run.grants) {
    deleteObject(state, stage, state.settings.locate(run.id, index), bytes, runner.executor);
    if (run.replay) state.rebuilds.underway.delete(task.outputs[index]!);
  }
  stage.withholding.delete(run);
  for (const { ref, owner } of run.withheld) deleteObject(state, stage, ref.location, ref.bytes, owner);
  if (!run.replay && !task.ended) stage.pending.set(task, run.turn);
  if (run.replay || !task.ended) state.rebuilds.stale = true;
  if (stage.serving) onServingEnded(state, run);
  if (run.usage) addUsage(stage, run.usage);
  state.commands.push({ kind: "span", span: spanOf(state.now, run, outcome) });
}

function addUsage({ stats }: Stage, usage: Usage): void {
  stats.bytesIn += usage.bytesIn;
  stats.fetchSeconds += usage.fetchSeconds;
  stats.publishSeconds += usage.publishSeconds;
  stats.pausedSeconds += usage.pausedSeconds;
  stats.busySeconds += usage.busySeconds;
  stats.computeSeconds = stats.computeSeconds.map(
    (total, at) => total + (usage.steps[at]?.computeSeconds ?? 0),
  );
}

export function spanOf(
  now: number,
  { task, runner, startedAt = now, computedAt, pauses, replay }: Run,
  outcome: Span["outcome"],
): Span {
  const { executor, instance, gpus } = runner;
  const where = { executor: executor.name, instance, gpus };
  return {
    task: task.id,
    stage: task.stage,
    ...where,
    startedAt,
    computedAt,
    endedAt: now,
    pauses,
    outcome,
    replay,
  };
}
