import type { Skip, SkippedRow } from "../../protocol/work.ts";
import { count } from "../../support/units.ts";
import { firstOf } from "../collections.ts";
import type { StepTotals, Task } from "../ledger.ts";
import { fail, record, type Run, type Stage, type State } from "../state.ts";
import { isTentative, stepIndex } from "./rejects.ts";

/** So many rows that end their worker, with few or none through, are the stage's fault and not the rows'. */
const HOPELESS_ROWS = 10;

function keyOf({ stage, key }: Skip): string {
  return `${stage} ${key}`;
}

export function onSkipped(state: State, run: Run, reported: SkippedRow[]): void {
  const { task, runner } = run;
  if (run.replay || task.ended) return;
  const known = (run.skippedKeys ??= new Set(task.skipped.map(keyOf)));
  const rows = reported.filter((row) => !known.has(keyOf(row)) && known.add(keyOf(row)));
  if (rows.length === 0) return;
  record(state, {
    kind: "rejected",
    task: task.id,
    rows: rows.map(({ stage, key, emitted, print, letter }) => ({ stage, key, emitted, print, letter })),
    last: Object.fromEntries(
      rows.map(({ stage, source, row, error, crashed }) => [stage, { source, row, error, crashed }]),
    ),
  });
  state.commands.push({ kind: "skipped", rows });
  // Each attempt finds the same bad rows again, so only a further one is progress.
  const trouble = state.troubles.get(task);
  if (trouble && task.skipped.length > trouble.mostSkipped)
    Object.assign(trouble, { mostSkipped: task.skipped.length, crashes: 0, lostExecutors: 0 });
  const crash = rows.findLast(({ crashed }) => crashed);
  if (crash) checkCrashes(state, run, crash);
  checkBudget(state, runner.stage);
}

/** Call it before an open task runs again. */
export function retractSkips(state: State, task: Task): void {
  if (task.skipped.some((skip) => isTentative(state.ledger, task, skip)))
    record(state, { kind: "retracted", task: task.id });
}

function describeLast({ lastSkipped: last }: StepTotals): string {
  return last ? ` The last was row ${last.row} of ${last.source}: ${last.error}` : "";
}

/** Fails the job if a step has skipped more rows than its `onError` allows. */
export function checkBudget(state: State, { spec, book }: Stage): void {
  for (const [at, { name, skip }] of spec.steps.entries()) {
    const totals = book.steps[at]!;
    if (totals.skipped <= (skip?.maxRows ?? 0)) continue;
    fail(
      state,
      "TooManyBadRows",
      `Stage "${name}" has ${count(totals.skipped, "bad row")}, more than its onError.maxRows of ` +
        `${skip?.maxRows ?? 0}. Mend the input or raise maxRows.${describeLast(totals)}`,
    );
  }
}

/** Each row that ends its worker costs seconds, so a step that may do so on all of them is not left to try. */
function checkCrashes(state: State, { task, runner: { stage } }: Run, crash: SkippedRow): void {
  const at = stepIndex(state.ledger, stage.id, crash.stage);
  const totals = stage.book.steps[at]!;
  if (totals.skipped < HOPELESS_ROWS) return;
  const skippedBefore = task.skipped.filter(
    (skip) => skip.stage === crash.stage && Number(skip.key) < Number(crash.key),
  );
  const hasPassed =
    totals.rowsOut > 0 ||
    totals.rowsIn > totals.skipped ||
    Number(crash.key) > skippedBefore.length ||
    firstOf(stage.runs, ({ usage }) => (usage?.steps[at]?.rowsOut ?? 0) > 0) ||
    firstOf(state.ledger.tasks.values(), (one) => one.stage === stage.id && one.outputs.length > 0);
  if (!hasPassed) giveUp(state, stage, at);
}

/** Call it when a stage has had all its input. */
export function checkAnyPassed(state: State, stage: Stage): void {
  for (const [at, { rowsIn, rowsOut, skipped, lastSkipped }] of stage.book.steps.entries()) {
    const crashed = lastSkipped?.crashed === true;
    // A job of one row may well have a bad one.
    const passedNone = skipped >= (crashed ? 1 : 2) && skipped >= rowsIn && rowsOut === 0;
    const crashedOnMost = crashed && skipped >= HOPELESS_ROWS && 2 * skipped > rowsIn;
    if ((passedNone || crashedOnMost) && !stage.book.closed) giveUp(state, stage, at);
  }
}

function giveUp(state: State, { id, spec, book }: Stage, at: number): void {
  const [{ name }, totals] = [spec.steps[at]!, book.steps[at]!];
  const share = totals.rowsIn > totals.skipped ? "most of those" : "all";
  const fix = totals.lastSkipped?.crashed ? "If it ran out of memory, give the executors more. " : "";
  record(state, { kind: "gaveUp", stage: id, step: name });
  fail(
    state,
    "StageCannotRun",
    `Stage "${name}" failed on ${count(totals.skipped, "row")}, which is ${share} that it tried, so onError does not ` +
      `apply. ${fix}Running the job again tries those rows again.${describeLast(totals)}`,
  );
}
