import type { Columns } from "../data/types/model.ts";
import type { PhysicalStage, Plan } from "../protocol/plan.ts";
import type {
  CommittedFile,
  Cut,
  Origins,
  PartitionRef,
  Position,
  Skip,
  SkippedRow,
  Split,
  StagedFile,
  StoredLetter,
} from "../protocol/work.ts";
import { PackedList } from "../support/packed-list.ts";
import type { Ranges } from "./ranges.ts";

/**
 * All of a run that must outlive its driver. It changes only through `applyRecord`, so any prefix of the
 * journal gives a ledger from which the run can go on.
 */
export interface Ledger {
  plan: Plan;
  books: Book[];
  /** The tasks whose lineage is still needed, oldest first. */
  tasks: Map<number, Task>;
  nextTask: number;
}

/** What is known of one physical stage. */
export interface Book extends BookTotals {
  splits: PackedList<Split>;
  files: CommittedFile[];
  /** The skipped rows of tasks whose lineage has been dropped. */
  rejects: Rejects[];
}

/** Journal version 1 held the lines themselves. */
export type Letter = StoredLetter | { line: string };

/** The rows that one step of one task skipped. */
export interface Rejects {
  stage: string;
  rows: number;
  /** Journal version 1 did not keep them. */
  origins?: Origins;
  letters: Letter[];
}

export interface TaskSkip extends Skip {
  letter?: Letter;
  /** A snapshot of journal version 1 has it among the book's `rejects` already. */
  isArchived?: boolean;
}

export interface BookTotals {
  /** No more splits will come. */
  listed: boolean;
  nextSplit: number;
  finishedSplits: Ranges;
  /** Splits before `nextSplit` that were rewound, and have no task yet. */
  redoSplits?: number[];
  /** The step that failed on every row. The next driver rewinds what it skipped. */
  cannotRun?: string;
  rowsTaken: number;
  /** It takes no more input: it has reached its limit, or all its consumers have. */
  closed: boolean;
  openTasks: number;
  endedTasks: number;
  steps: StepTotals[];
  /** Of its output, merged over all tasks. */
  schema?: Columns;
  /** The epoch of `serve` that its next task belongs to. Absent means 0. */
  epoch?: number;
  /** For `serve`: the `rowsTaken` at which that epoch ends, once it is known. */
  epochEnd?: number;
  /** For `serve`: its consumers want no more. */
  stopped?: boolean;
}

export interface StepTotals {
  rowsIn: number;
  rowsOut: number;
  retries: number;
  skipped: number;
  lastSkipped?: LastSkipped;
}

export type LastSkipped = Pick<SkippedRow, "source" | "row" | "error" | "crashed">;

export interface Task {
  id: number;
  stage: number;
  split?: number;
  epoch?: number;
  inputs: Slice[];
  outputs: Partition[];
  /** Those after its last output do not count yet: its next attempt tries them again. */
  skipped: TaskSkip[];
  origins: Origins;
  /** Present if it does a part of another task again. Its `inputs` are only that part. */
  window?: Window;
  /** `cut`: it was stopped because nothing wanted more of its rows. */
  ended?: "whole" | "cut";
  /** Outputs that are not settled. */
  holds: number;
}

export interface Window {
  from: Position;
  to: Position;
  /** That of the other task's custom source. */
  history: string[];
  /** The number of times that these rows have been lost and made anew. */
  depth: number;
}

/** Rows `from` up to `to` of a task's output. */
export interface Slice {
  task: number;
  index: number;
  from: number;
  to: number;
}

export interface Partition {
  task: number;
  index: number;
  stage: number;
  /** As first published. A rebuilt copy lies elsewhere. */
  ref: PartitionRef;
  /** Journal version 1 has none. */
  cut?: Cut;
  /** Rows given to tasks, for each consumer of the stage. */
  taken: number[];
  /** Tasks that read it and have not ended. */
  readers: number;
  /** Tasks that read it and whose lineage is still kept. */
  children: number;
  /** All that descends from it has reached the sinks. */
  settled: boolean;
}

/** The journal stores these. Changing their shape needs a new journal version. */
export type LedgerRecord =
  | { kind: "listed"; stage: number; splits: Split[]; last: boolean }
  | { kind: "created"; stage: number; inputs: Slice[] }
  | { kind: "published"; task: number; ref: PartitionRef; cut?: Cut }
  /** `last` is by the name of the step. */
  | { kind: "rejected"; task: number; rows: TaskSkip[]; last: Record<string, LastSkipped> }
  /** Takes back the task's skipped rows that no output accounts for. */
  | { kind: "retracted"; task: number }
  /** A new task replaces the outputs between the checkpoints on either side of this one. */
  | { kind: "reopened"; task: number; index: number }
  /** Drops all that descends from these splits, which are then read again. */
  | { kind: "rewound"; origins: Origins }
  | { kind: "gaveUp"; stage: number; step: string }
  | { kind: "schema"; stage: number; schema: Columns }
  | { kind: "ended"; task: number; how: "whole" | "cut"; steps: StepCounts[]; files: StagedFile[] }
  /** The stages above `serve` have finished an epoch, having given it this many rows since the run began. */
  | { kind: "produced"; stage: number; rows: number }
  | { kind: "stopped"; stage: number }
  // Only a compacted journal has the rest.
  | { kind: "totals"; books: BookTotals[]; nextTask: number }
  | { kind: "results"; stage: number; files: CommittedFile[]; rejects: Rejects[] }
  | { kind: "live"; task: Task };

/** Rows in, rows out and retries. */
export type StepCounts = [number, number, number];

export function createLedger(plan: Plan): Ledger {
  const books = plan.stages.map(({ steps }): Book => ({
    splits: new PackedList(),
    files: [],
    rejects: [],
    listed: false,
    nextSplit: 0,
    finishedSplits: [],
    rowsTaken: 0,
    closed: false,
    openTasks: 0,
    endedTasks: 0,
    steps: steps.map(() => ({ rowsIn: 0, rowsOut: 0, retries: 0, skipped: 0 })),
  }));
  const ledger: Ledger = { plan, books, tasks: new Map(), nextTask: 0 };
  closeStages(ledger);
  return ledger;
}

export function rowLimit({ steps: [first] }: PhysicalStage): number {
  return first?.kind === "limit" ? first.rows : Infinity;
}

/** Whether every consumer of the stage is closed, so that its further rows would go nowhere. */
export function isUnwanted({ books }: Ledger, { consumers }: PhysicalStage): boolean {
  return consumers.length > 0 && consumers.every((consumer) => books[consumer]!.closed);
}

export function closeStages(ledger: Ledger): void {
  for (const stage of ledger.plan.stages.toReversed()) {
    const book = ledger.books[stage.id]!;
    book.closed = book.stopped === true || book.rowsTaken >= rowLimit(stage) || isUnwanted(ledger, stage);
  }
}

export function partitionOf(ledger: Ledger, { task, index }: Slice): Partition {
  return ledger.tasks.get(task)!.outputs[index]!;
}

export function hasUntakenRows({ plan, books }: Ledger, { stage, taken, ref }: Partition): boolean {
  return plan.stages[stage]!.consumers.some((id, edge) => taken[edge]! < ref.rows && !books[id]!.closed);
}

/** Whether the partition must be in storage. One that cannot be rebuilt stays until it is settled. */
export function isWanted(ledger: Ledger, partition: Partition, absorbedReaders = 0): boolean {
  if (!ledger.plan.stages[partition.stage]!.deterministic) return !partition.settled;
  return partition.readers > absorbedReaders || hasUntakenRows(ledger, partition);
}

const CHUNK = 1000;

/** Records that give this ledger again. They share its objects, so serialise them before it changes. */
export function* compactLedger(ledger: Ledger): Generator<LedgerRecord> {
  for (const [stage, { splits }] of ledger.books.entries())
    for (const split of splits) yield { kind: "listed", stage, splits: [split], last: false };
  yield* compactProgress(ledger);
}

/** The same without the `listed` records, which must be applied before these. */
export function* compactProgress({ books, tasks, nextTask }: Ledger): Generator<LedgerRecord> {
  for (const [stage, { files, rejects }] of books.entries()) {
    for (let at = 0; at < Math.max(files.length, rejects.length); at += CHUNK) {
      yield {
        kind: "results",
        stage,
        files: files.slice(at, at + CHUNK),
        rejects: rejects.slice(at, at + CHUNK),
      };
    }
  }
  const totals = books.map(({ splits: _splits, files: _files, rejects: _rejects, ...rest }) => rest);
  yield { kind: "totals", books: totals, nextTask };
  for (const task of tasks.values()) yield { kind: "live", task };
}
