import { mergeColumns } from "../data/types/merge.ts";
import type { Columns } from "../data/types/model.ts";
import type { AttemptMessage } from "../protocol/messages.ts";
import type { StagedFile } from "../protocol/work.ts";
import { toFailure } from "../support/errors.ts";
import { addCopy, deleteObject, takeRoom } from "./buffer.ts";
import { sumOf } from "./collections.ts";
import { onNeedCredit } from "./credits.ts";
import { onAttemptFailed } from "./faults.ts";
import { observe } from "./forecast.ts";
import type { StepCounts, Task } from "./ledger.ts";
import { checkpointBefore } from "./recovery/positions.ts";
import { onSkipped } from "./recovery/skips.ts";
import { onOutput, release } from "./recovery/withhold.ts";
import { refresh } from "./runners.ts";
import { endRun } from "./runs.ts";
import { onAbsorbed, onUnwanted } from "./serving.ts";
import { fail, record, type Run, type Stage, type State } from "./state.ts";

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
  const { partition: ref, cut } = message;
  if (!stage.spec.deterministic) {
    if (message.index !== task.outputs.length + run.withheld.length) return;
    state.buffer.spilled += ref.bytes;
    onOutput(state, run, { ref, cut });
    return mergeSchema(state, stage, message.schema);
  }
  if (run.grants[0]?.index !== message.index) return;
  const owner = message.objectStore === undefined ? undefined : runner.executor;
  if (owner) owner.address = message.objectStore;
  takeRoom(state, stage, ref.bytes - run.grants.shift()!.bytes);
  refresh(state, runner);
  if (run.replay) {
    const partition = task.outputs[message.index]!;
    state.rebuilds.underway.delete(partition);
    state.rebuilds.stale = true;
    addCopy(state, partition, ref, owner);
  } else if (task.ended) deleteObject(state, stage, ref.location, ref.bytes, owner);
  else {
    mergeSchema(state, stage, message.schema);
    if (!state.over) onOutput(state, run, { ref, cut, owner });
  }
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

function onFinished(state: State, run: Run, files: StagedFile[], schema: Columns | undefined): void {
  const { task } = run;
  const { stage } = run.runner;
  if (!run.replay && !task.ended) {
    if (schema) mergeSchema(state, stage, schema);
    if (state.over) return;
    release(state, run);
    if (!run.from) observe(state, stage, task, run.usage!.busySeconds);
    record(state, { kind: "ended", task: task.id, how: "whole", steps: countsOf(stage, task, run), files });
  }
  if (task.ended) state.troubles.delete(task);
  endRun(state, run, "finished");
}

/** A task's rows so far. One that does a part of another again counts only the difference. */
export function countsOf({ spec }: Stage, task: Task, run: Run | undefined): StepCounts[] {
  const from = run ? run.from : checkpointBefore(task).from;
  const before = (link: number) => (from?.[link] ?? 0) - (task.window?.to[link] ?? 0);
  const counts = spec.steps.map((_, at): StepCounts => {
    const { rowsIn = 0, rowsOut = 0, retries = 0 } = run?.usage?.steps[at] ?? {};
    return [before(at) + rowsIn, before(at + 1) + rowsOut, retries];
  });
  // Its outputs are known sooner than its usage.
  const last = counts.at(-1)!;
  if (!task.window)
    last[1] = Math.max(
      last[1],
      sumOf(task.outputs, ({ ref }) => ref.rows),
    );
  return counts;
}
