// How the ledger keeps skipped rows: one by one while their task may run again, and as a summary after that.
import type { LedgerRecord, Letter, Rejects, Task, TaskSkip } from "../../protocol/journal.ts";
import type { Ledger } from "./ledger.ts";
import { reachOf } from "./positions.ts";

export function stepIndex({ plan }: Ledger, stage: number, name: string): number {
  return plan.stages[stage]!.steps.findIndex((step) => step.name === name);
}

export function addSkips(
  ledger: Ledger,
  { task: id, rows, last }: LedgerRecord & { kind: "rejected" },
): void {
  const task = ledger.tasks.get(id)!;
  const { steps } = ledger.stages[task.stage]!;
  for (const row of rows) {
    task.skipped.push(row);
    const totals = steps[stepIndex(ledger, task.stage, row.stage)]!;
    totals.skipped++;
    totals.lastSkipped = last[row.stage];
  }
}

/** Whether a function skipped the row within a range of its step's input. A source's bad rows are bad in any attempt. */
export function isWithin(
  ledger: Ledger,
  task: Task,
  skip: TaskSkip,
  range: (step: number) => number[],
): boolean {
  const step = stepIndex(ledger, task.stage, skip.stage);
  if (skip.isArchived || ledger.plan.stages[task.stage]!.steps[step]!.kind === "read") return false;
  const [from, to] = range(step);
  return Number(skip.key) >= from! && Number(skip.key) < to!;
}

/** The next attempt may give a step its rows in another order, or find that they pass. */
export function isTentative(ledger: Ledger, task: Task, skip: TaskSkip): boolean {
  return isWithin(ledger, task, skip, (step) => [reachOf(task, step), Infinity]);
}

export function removeSkips(ledger: Ledger, task: Task, matches: (skip: TaskSkip) => boolean): void {
  const { steps } = ledger.stages[task.stage]!;
  task.skipped = task.skipped.filter((skip) => {
    if (!matches(skip)) return true;
    steps[stepIndex(ledger, task.stage, skip.stage)]!.skipped--;
    return false;
  });
}

/** Neighbouring letters of one object become one. */
export function summarise({ skipped, origins }: Task): Rejects[] {
  const byStage = new Map<string, Rejects>();
  for (const { stage, letter, isArchived } of skipped) {
    if (isArchived) continue;
    const rejects = byStage.get(stage) ?? { stage, rows: 0, origins, letters: [] };
    byStage.set(stage, rejects);
    rejects.rows++;
    if (letter) addLetter(rejects.letters, letter);
    else rejects.unsaved = (rejects.unsaved ?? 0) + 1;
  }
  for (const rejects of byStage.values()) if (rejects.letters.length === 0) delete rejects.unsaved;
  return [...byStage.values()];
}

function addLetter(letters: Letter[], letter: Letter): void {
  const last = letters.at(-1);
  const isNext =
    last && "name" in last && "name" in letter && last.name === letter.name && last.end === letter.start;
  if (isNext) last.end = letter.end;
  else letters.push({ ...letter });
}

/** All that a physical stage has skipped so far. */
export function rejectsOf({ stages, tasks }: Ledger, stage: number): Rejects[] {
  const live = [...tasks.values()].filter((task) => task.stage === stage);
  return [...stages[stage]!.rejects, ...live.flatMap(summarise)];
}
