// The rows that `onError` skips, and the limits past which they fail the job.
import type { StepTotals, Task } from "../../protocol/journal.ts";
import type { Skip, SkippedRow } from "../../protocol/work.ts";
import { firstOf } from "../../support/iterables.ts";
import { count } from "../../support/units.ts";
import { isTentative, stepIndex } from "../ledger/rejects.ts";
import type { Job } from "../model/job.ts";
import { type Attempt, isForOpenTask, type Stage } from "../model/stage.ts";

/** So many rows that end their worker, with few or none through, are the stage's fault and not the rows'. */
const CRASHED_ROWS_LIMIT = 10;

function keyOf({ stage, key }: Skip): string {
  return `${stage} ${key}`;
}

/** Journals the rows that are new, and fails the job if they are too many. */
export function onSkipped(job: Job, attempt: Attempt, reported: SkippedRow[]): void {
  const { task, worker } = attempt;
  if (!isForOpenTask(attempt)) return;
  const known = (attempt.skippedKeys ??= new Set(task.skipped.map(keyOf)));
  const rows = reported.filter((row) => !known.has(keyOf(row)) && known.add(keyOf(row)));
  if (rows.length === 0) return;
  job.record({
    kind: "rejected",
    task: task.id,
    rows: rows.map(({ stage, key, emitted, print, letter }) => ({ stage, key, emitted, print, letter })),
    last: Object.fromEntries(
      rows.map(({ stage, source, row, error, crashed }) => [stage, { source, row, error, crashed }]),
    ),
  });
  job.emit({ kind: "skipped", rows });
  const crash = rows.findLast(({ crashed }) => crashed);
  if (crash) checkCrashes(job, attempt, crash);
  checkBudget(job, worker.stage);
}

/** Call it before an open task runs again: rows after its last output get another try. */
export function retractSkips(job: Job, task: Task): void {
  if (task.skipped.some((skip) => isTentative(job.ledger, task, skip)))
    job.record({ kind: "retracted", task: task.id });
}

function describeLast({ lastSkipped: last }: StepTotals): string {
  return last ? ` The last was row ${last.row} of ${last.source}: ${last.error}` : "";
}

/** Fails the job if a step has skipped more rows than its `onError` allows. One that no longer skips fails on its next. */
export function checkBudget(job: Job, { spec, progress }: Stage): void {
  for (const [at, { name, skip }] of spec.steps.entries()) {
    const totals = progress.steps[at]!;
    if (!skip || totals.skipped <= skip.maxRows) continue;
    job.fail(
      "TooManyBadRows",
      `Stage "${name}" has ${count(totals.skipped, "bad row")}, more than its onError.maxRows of ` +
        `${skip.maxRows}. Mend the input or raise maxRows.${describeLast(totals)}`,
    );
  }
}

/** Each row that ends its worker costs seconds, so a step that may do so on all of them is not left to try. */
function checkCrashes(job: Job, { task, worker: { stage } }: Attempt, crash: SkippedRow): void {
  const at = stepIndex(job.ledger, stage.id, crash.stage);
  const totals = stage.progress.steps[at]!;
  if (totals.skipped < CRASHED_ROWS_LIMIT || stage.spec.steps[at]!.isRetry) return;
  const skippedBefore = task.skipped.filter(
    (skip) => skip.stage === crash.stage && Number(skip.key) < Number(crash.key),
  );
  const hasPassed =
    totals.rowsOut > 0 ||
    totals.rowsIn > totals.skipped ||
    Number(crash.key) > skippedBefore.length ||
    firstOf(stage.attempts, ({ usage }) => (usage?.steps[at]?.rowsOut ?? 0) > 0) ||
    firstOf(job.ledger.tasks.values(), (one) => one.stage === stage.id && one.outputs.length > 0);
  if (!hasPassed) giveUp(job, stage, at);
}

/** Fails the job if a step has failed on all its rows. Call it when the stage has had all its input. */
export function checkAnyPassed(job: Job, stage: Stage): void {
  for (const [at, { rowsIn, rowsOut, skipped, lastSkipped }] of stage.progress.steps.entries()) {
    if (stage.spec.steps[at]!.isRetry) continue;
    const crashed = lastSkipped?.crashed === true;
    // A job of one row may well have a bad one.
    const passedNone = skipped >= (crashed ? 1 : 2) && skipped >= rowsIn && rowsOut === 0;
    const crashedOnMost = crashed && skipped >= CRASHED_ROWS_LIMIT && 2 * skipped > rowsIn;
    if ((passedNone || crashedOnMost) && !stage.progress.closed) giveUp(job, stage, at);
  }
}

function giveUp(job: Job, { id, spec, progress }: Stage, at: number): void {
  const [{ name }, totals] = [spec.steps[at]!, progress.steps[at]!];
  const share = totals.rowsIn > totals.skipped ? "most of those" : "all";
  const fix = totals.lastSkipped?.crashed ? "If it ran out of memory, give the executors more. " : "";
  job.record({ kind: "gaveUp", stage: id, step: name });
  job.fail(
    "StageCannotRun",
    `Stage "${name}" failed on ${count(totals.skipped, "row")}, which is ${share} that it tried, so onError does not ` +
      `apply. ${fix}Running the job again tries those rows again.${describeLast(totals)}`,
  );
}
