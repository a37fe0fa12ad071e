import { mergeColumns } from "../arrow/merge.ts";
import type { Columns } from "../arrow/model.ts";
import type { AttemptMessage } from "../protocol/messages.ts";
import type { PartitionRef, SkippedRow, StagedFile } from "../protocol/work.ts";
import { toFailure } from "../support/errors.ts";
import { count } from "../support/units.ts";
import { addCopy, deleteObject, takeRoom } from "./buffer.ts";
import { sumOf } from "./collections.ts";
import { onNeedCredit } from "./credits.ts";
import { onAttemptFailed } from "./faults.ts";
import { observe } from "./forecast.ts";
import type { StepCounts, Task } from "./ledger.ts";
import { refresh } from "./runners.ts";
import { endRun } from "./runs.ts";
import { onAbsorbed, onUnwanted } from "./serving.ts";
import { type Executor, fail, record, type Run, type Stage, type State } from "./state.ts";

export function onReport(state: State, message: AttemptMessage): void {
  const run = state.runs.get(message.attempt);
  if (!run) return;
  switch (message.kind) {
    case "needCredit":
      return onNeedCredit(state, run, message.bytes, message.last);
    case "published":
      return onPublished(state, run, message);
    case "skipped":
      return onSkipped(state, run, message.rows);
    case "absorbed":
      return onAbsorbed(state, run);
    case "unwanted":
      return onUnwanted(state, run);
    case "listening":
      return;
    case "progress":
      run.usage = message.usage;
      return;
    case "finished":
      run.usage = message.usage;
      return onFinished(state, run, message.files, message.schema);
    case "failed":
      return onAttemptFailed(state, run, message.failure);
  }
}

function onPublished(state: State, run: Run, message: AttemptMessage & { kind: "published" }): void {
  const { task, runner } = run;
  const { stage } = runner;
  const ref = message.partition;
  if (!stage.spec.deterministic) {
    if (message.index !== run.held.outputs.length) return;
    state.buffer.spilled += ref.bytes;
    run.held.outputs.push(ref);
    return mergeSchema(state, stage, message.schema);
  }
  if (run.grants[0]?.index !== message.index) return;
  const holder = message.holder === undefined ? undefined : runner.executor;
  if (holder) holder.address = message.holder;
  takeRoom(state, stage, ref.bytes - run.grants.shift()!.bytes);
  refresh(state, runner);
  if (run.replay) {
    const partition = task.outputs[message.index]!;
    state.rebuilds.underway.delete(partition);
    state.rebuilds.stale = true;
    addCopy(state, partition, ref, holder);
  } else if (task.ended) deleteObject(state, stage, ref.location, ref.bytes, holder);
  else {
    mergeSchema(state, stage, message.schema);
    if (!state.over) addOutput(state, stage, task, ref, holder);
  }
}

function addOutput(state: State, stage: Stage, task: Task, ref: PartitionRef, holder?: Executor): void {
  record(state, { kind: "published", task: task.id, ref });
  const partition = task.outputs.at(-1)!;
  addCopy(state, partition, ref, holder);
  for (const { book, queue } of stage.consumers) if (!book.closed) queue.push(partition, 0, state.now);
  stage.stats.bytesOut += ref.bytes;
  noteProgress(state, task);
}

function noteProgress(state: State, task: Task): void {
  const trouble = state.troubles.get(task);
  if (trouble) trouble.crashes = trouble.lostExecutors = 0;
}

function mergeSchema(state: State, stage: Stage, schema: Columns): void {
  const text = JSON.stringify(schema);
  if (stage.schemas.has(text)) return;
  // Sparse rows can give a new schema with each partition.
  if (stage.schemas.size >= 100) stage.schemas.clear();
  stage.schemas.add(text);
  try {
    const known = stage.book.schema;
    const name = stage.spec.steps.findLast(({ kind }) => kind !== "write")?.name ?? stage.spec.name;
    const merged = known ? mergeColumns(known, schema, name) : schema;
    if (JSON.stringify(merged) !== JSON.stringify(known)) {
      record(state, { kind: "schema", stage: stage.id, schema: merged });
    }
  } catch (error) {
    const { reason, message } = toFailure(error);
    fail(state, reason, message);
  }
}

function onSkipped(state: State, run: Run, rows: SkippedRow[]): void {
  const { task, runner, held } = run;
  if (run.replay || task.ended) return;
  // A row that kills its worker is skipped for good, or no attempt could get past several of them.
  const keeps = runner.stage.spec.deterministic || state.troubles.has(task);
  const known = (run.skippedKeys ??= new Set(task.skipped.map(skipKey)));
  const fresh = rows.filter((row) => !known.has(skipKey(row)) && known.add(skipKey(row)));
  if (keeps) recordSkipped(state, runner.stage, task, fresh);
  else held.skipped.push(...fresh);
}

function skipKey({ stage, key }: SkippedRow): string {
  return `${stage} ${key}`;
}

function recordSkipped(state: State, stage: Stage, task: Task, rows: SkippedRow[]): void {
  if (rows.length === 0) return;
  record(state, { kind: "skipped", task: task.id, rows });
  noteProgress(state, task);
  checkBudget(state, stage);
}

/** Fails the job if a step has skipped more rows than its `onError` allows. */
export function checkBudget(state: State, { spec, book }: Stage): void {
  for (const [at, { name, skip }] of spec.steps.entries()) {
    const { skipped } = book.steps[at]!;
    if (skipped <= (skip?.maxRows ?? 0)) continue;
    const last = book.skipped.findLast((row) => row.stage === name)!;
    fail(
      state,
      "TooManyBadRows",
      `Stage "${name}" has ${count(skipped, "bad row")}, more than its onError.maxRows of ${skip?.maxRows ?? 0}. ` +
        `Mend the input or raise maxRows. The last was row ${last.row} of ${last.source}: ${last.error}`,
    );
  }
}

function onFinished(state: State, run: Run, files: StagedFile[], schema: Columns | undefined): void {
  const { task, held } = run;
  const { stage } = run.runner;
  if (!run.replay && !task.ended) {
    if (schema) mergeSchema(state, stage, schema);
    recordSkipped(state, stage, task, held.skipped);
    if (state.over) return;
    for (const ref of held.outputs.splice(0)) addOutput(state, stage, task, ref);
    observe(state, stage, task, run.usage!.busySeconds);
    record(state, { kind: "ended", task: task.id, how: "whole", steps: countsOf(stage, task, run), files });
  }
  state.troubles.delete(task);
  endRun(state, run, "finished");
}

/** A task's rows so far. Its outputs are known sooner than its usage. */
export function countsOf({ spec }: Stage, task: Task, run: Run | undefined): StepCounts[] {
  const counts = spec.steps.map((_, at): StepCounts => {
    const usage = run?.usage?.steps[at];
    return usage ? [usage.rowsIn, usage.rowsOut, usage.retries] : [0, 0, 0];
  });
  const last = counts.at(-1)!;
  last[1] = Math.max(
    last[1],
    sumOf(task.outputs, ({ ref }) => ref.rows),
  );
  return counts;
}
