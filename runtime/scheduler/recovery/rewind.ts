import type { PhysicalStage } from "../../protocol/plan.ts";
import type { Origins } from "../../protocol/work.ts";
import { type Ledger, type Partition, rowLimit, type Task } from "../ledger.ts";
import { addToRanges, type Ranges } from "../ranges.ts";
import { checkpointBefore, historyOf } from "./positions.ts";
import { rejectsOf, removeSkips, stepIndex } from "./rejects.ts";

// Rows that have gone on cannot be picked out of later partitions and files again. What can be told is which splits
// each of those descends from, so a run is taken back by whole splits: those at fault, and any mixed with them.

export type Rewind = { why: string } & (
  | { kind: "splits"; origins: Origins; splits: number }
  /** Nothing would be left, or what is left cannot be told apart. */
  | { kind: "everything" }
  /** The rows have left the job through this stage. */
  | { kind: "impossible"; stage: string }
);

/** What a new driver must take back before the run can go on, if anything. */
export function planRewind(ledger: Ledger, isStored: (partition: Partition) => boolean): Rewind | undefined {
  const faults = faultsOf(ledger, isStored);
  if (faults.length === 0) return undefined;
  const { why } = faults[0]!;
  const all = allOrigins(ledger);
  const origins = closure(
    faults.map((fault) => fault.origins),
    all,
  );
  const affected = stagesBelow(ledger, origins);
  const outlet = affected.find((stage) => hasDelivered(ledger, stage));
  if (outlet) return { kind: "impossible", why, stage: outlet.steps.at(-1)!.name };
  const keepsAny = all.some((one) => Object.keys(one).length > 0 && !overlaps(one, origins));
  if (!keepsAny || affected.some((stage) => isBeyondRewind(ledger, stage)))
    return { kind: "everything", why };
  return { kind: "splits", why, origins, splits: Object.values(origins).flatMap(numbersIn).length };
}

function faultsOf(
  ledger: Ledger,
  isStored: (partition: Partition) => boolean,
): { why: string; origins: Origins }[] {
  const { plan, books, tasks } = ledger;
  const needsReplay = (task: Task) =>
    task.outputs.some((output) => !output.settled && !isStored(output)) ||
    (!task.ended && (checkpointBefore(task).firstIndex < task.outputs.length || historyOf(task).length > 0));
  const lost = [...tasks.values()]
    .filter((task) => !plan.stages[task.stage]!.deterministic && needsReplay(task))
    .map(({ stage, origins }) => ({
      why: `stage "${plan.stages[stage]!.name}" is not deterministic, and some of its output is lost or unfinished`,
      origins,
    }));
  const skipped = books.flatMap(({ cannotRun }, id) =>
    rejectsOf(ledger, id)
      .filter(({ stage }) => stage === cannotRun)
      .map(({ origins = {} }) => ({ why: `stage "${cannotRun}" could not run`, origins })),
  );
  return [...lost, ...skipped];
}

function allOrigins({ books, tasks }: Ledger): Origins[] {
  const results = books.flatMap(({ files, rejects }) => [...files, ...rejects]);
  return [...new Set([...tasks.values(), ...results].map(({ origins = {} }) => origins))];
}

function numbersIn(ranges: Ranges): number[] {
  return ranges.flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, at) => first + at));
}

function splitsOf(origins: Origins): string[] {
  return Object.entries(origins).flatMap(([source, ranges]) =>
    numbersIn(ranges).map((at) => `${at} ${source}`),
  );
}

/** The seeds' splits, with those of everything that shares a split with them, and so on. */
function closure(seeds: Origins[], all: Origins[]): Origins {
  const bySplit = new Map<string, Origins[]>();
  for (const origins of all)
    for (const split of splitsOf(origins))
      if (!bySplit.get(split)?.push(origins)) bySplit.set(split, [origins]);
  const reached = new Set(seeds);
  const splits = new Set<string>();
  for (const origins of reached) {
    for (const split of splitsOf(origins)) {
      if (splits.has(split)) continue;
      splits.add(split);
      for (const other of bySplit.get(split) ?? []) reached.add(other);
    }
  }
  const closed = new Map<string, Ranges>();
  for (const split of [...splits].sort((a, b) => parseInt(a) - parseInt(b))) {
    const source = split.slice(split.indexOf(" ") + 1);
    if (!closed.has(source)) closed.set(source, []);
    addToRanges(closed.get(source)!, parseInt(split));
  }
  return Object.fromEntries(closed);
}

/** `closed` holds either all of the splits of `origins` or none, so one of them tells. */
function overlaps(origins: Origins | undefined, closed: Origins): boolean {
  const [source, ranges] = Object.entries(origins ?? {})[0] ?? [];
  if (source === undefined || !Object.hasOwn(closed, source)) return false;
  const split = ranges![0]![0];
  return closed[source]!.some(([first, last]) => first <= split && split <= last);
}

function stagesBelow({ plan: { stages } }: Ledger, origins: Origins): PhysicalStage[] {
  const below = new Set(stages.filter((stage) => isSourceOf(stage, origins)));
  for (const stage of below) for (const id of stage.consumers) below.add(stages[id]!);
  return [...below];
}

function isSourceOf({ steps: [first] }: PhysicalStage, origins: Origins): boolean {
  return first!.kind === "read" && Object.hasOwn(origins, first!.name);
}

function hasDelivered({ books }: Ledger, { id, steps }: PhysicalStage): boolean {
  const last = steps.at(-1)!;
  const isOutlet = last.kind === "serve" || (last.kind === "write" && last.write.module !== undefined);
  return isOutlet && books[id]!.openTasks + books[id]!.endedTasks > 0;
}

/** A limit does not know whose rows it has counted, and a sink that has all its rows is merging or showing its files. */
function isBeyondRewind({ plan, books }: Ledger, stage: PhysicalStage): boolean {
  return (
    rowLimit(stage) < Infinity ||
    stage.steps[0]!.kind === "serve" ||
    books[stage.id]!.rejects.some(({ origins }) => !origins) ||
    plan.stages.some(({ id, rewrites }) => rewrites === stage.id && books[id]!.listed)
  );
}

/** `origins` must be as `planRewind` gave them. */
export function applyRewind(ledger: Ledger, origins: Origins): void {
  const { plan, books, tasks } = ledger;
  for (const task of tasks.values()) {
    if (!overlaps(task.origins, origins)) continue;
    removeSkips(ledger, task, () => true);
    if (!task.ended) books[task.stage]!.openTasks--;
    tasks.delete(task.id);
  }
  for (const stage of plan.stages) {
    const book = books[stage.id]!;
    delete book.cannotRun;
    const sink = book.steps.at(-1)!;
    for (const { rows } of book.files.filter((file) => overlaps(file.origins, origins))) {
      sink.rowsIn -= rows;
      sink.rowsOut -= rows;
    }
    for (const rejects of book.rejects.filter((one) => overlaps(one.origins, origins))) {
      const totals = book.steps[stepIndex(ledger, stage.id, rejects.stage)]!;
      totals.skipped -= rejects.rows;
      totals.rowsIn -= rejects.rows;
    }
    book.files = book.files.filter((file) => !overlaps(file.origins, origins));
    book.rejects = book.rejects.filter((one) => !overlaps(one.origins, origins));
    if (!isSourceOf(stage, origins)) continue;
    const redo = new Set(numbersIn(origins[stage.steps[0]!.name]!));
    const finished = numbersIn(book.finishedSplits);
    book.finishedSplits = [];
    for (const split of finished) {
      if (redo.has(split)) book.endedTasks--;
      else addToRanges(book.finishedSplits, split);
    }
    book.redoSplits = [...new Set([...(book.redoSplits ?? []), ...redo])].sort((a, b) => b - a);
  }
}
