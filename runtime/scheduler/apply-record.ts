import type { CommittedFile } from "../protocol/work.ts";
import { beginEpoch, takeSplit } from "./epochs.ts";
import {
  type Book,
  closeStages,
  hasUntakenRows,
  type Ledger,
  type LedgerRecord,
  type Partition,
  partitionOf,
  rowLimit,
  type Slice,
  type Task,
} from "./ledger.ts";
import { addToRanges, mergeOrigins } from "./ranges.ts";
import { checkpointBefore, groupOf, historyOf, inputsBetween } from "./recovery/positions.ts";
import { addSkips, isTentative, isWithin, removeSkips, summarise } from "./recovery/rejects.ts";
import { applyRewind } from "./recovery/rewind.ts";

/** Hears of each partition that may no longer be wanted. */
type OnRelease = (partition: Partition) => void;

export function applyRecord(ledger: Ledger, record: LedgerRecord, onRelease: OnRelease = () => {}): void {
  switch (record.kind) {
    case "listed": {
      const book = ledger.books[record.stage]!;
      for (const split of record.splits) book.splits.push(split);
      book.listed = record.last;
      return;
    }
    case "created":
      return createTask(ledger, record.stage, record.inputs, onRelease);
    case "published":
      return addOutput(ledger, record, onRelease);
    case "rejected":
      return addSkips(ledger, record);
    case "retracted": {
      const task = ledger.tasks.get(record.task)!;
      return removeSkips(ledger, task, (skip) => isTentative(ledger, task, skip));
    }
    case "reopened":
      return reopen(ledger, ledger.tasks.get(record.task)!, record.index, onRelease);
    case "rewound":
      return applyRewind(ledger, record.origins);
    case "gaveUp":
      ledger.books[record.stage]!.cannotRun = record.step;
      return;
    case "schema":
      ledger.books[record.stage]!.schema = record.schema;
      return;
    case "ended":
      return endTask(ledger, record, onRelease);
    case "produced":
      ledger.books[record.stage]!.epochEnd = record.rows;
      return beginEpoch(ledger);
    case "stopped":
      ledger.books[record.stage]!.stopped = true;
      return closeAndSettle(ledger, onRelease);
    case "totals":
      for (const [stage, totals] of record.books.entries()) Object.assign(ledger.books[stage]!, totals);
      ledger.nextTask = record.nextTask;
      return;
    case "results":
      for (const file of record.files) addFile(ledger.books[record.stage]!, file);
      ledger.books[record.stage]!.rejects.push(...record.rejects);
      return;
    case "live":
      ledger.tasks.set(record.task.id, record.task);
  }
}

/** A task with no inputs takes the stage's next split, or ends an epoch of `serve`. */
function createTask(ledger: Ledger, stage: number, inputs: Slice[], onRelease: OnRelease): void {
  const { stages } = ledger.plan;
  const book = ledger.books[stage]!;
  const split = stages[stage]!.inputs.length === 0 ? takeSplit(stages[stage]!, book) : undefined;
  const origins =
    split === undefined
      ? mergeOrigins([...new Set(inputs.map(({ task }) => ledger.tasks.get(task)!.origins))])
      : { [stages[stage]!.steps[0]!.name]: [[split, split]] as [number, number][] };
  const id = ledger.nextTask++;
  ledger.tasks.set(id, { id, stage, split, inputs, outputs: [], skipped: [], origins, holds: 0 });
  if (book.epoch) ledger.tasks.get(id)!.epoch = book.epoch;
  if (split === undefined && inputs.length === 0) {
    book.epoch = (book.epoch ?? 0) + 1;
    delete book.epochEnd;
  }
  book.openTasks++;
  for (const slice of inputs) {
    const partition = partitionOf(ledger, slice);
    partition.taken[stages[partition.stage]!.consumers.indexOf(stage)] = slice.to;
    countReader(partition, 1);
    book.rowsTaken += slice.to - slice.from;
  }
  if (book.rowsTaken >= rowLimit(stages[stage]!)) closeAndSettle(ledger, onRelease);
}

function closeAndSettle(ledger: Ledger, onRelease: OnRelease): void {
  closeStages(ledger);
  for (const task of ledger.tasks.values())
    for (const output of task.outputs) settle(ledger, output, onRelease);
}

function addOutput(ledger: Ledger, record: LedgerRecord & { kind: "published" }, onRelease: OnRelease): void {
  const task = ledger.tasks.get(record.task)!;
  const partition: Partition = {
    task: task.id,
    index: task.outputs.length,
    stage: task.stage,
    ref: record.ref,
    cut: record.cut,
    taken: ledger.plan.stages[task.stage]!.consumers.map(() => 0),
    readers: 0,
    children: 0,
    settled: false,
  };
  task.outputs.push(partition);
  task.holds++;
  settle(ledger, partition, onRelease);
}

function reopen(ledger: Ledger, task: Task, index: number, onRelease: OnRelease): void {
  const group = groupOf(task, index);
  const to = group.at(-1)!.cut!.position;
  const { from = to.map(() => 0) } = checkpointBefore(task, index);
  removeSkips(ledger, task, (skip) => isWithin(ledger, task, skip, (step) => [from[step]!, to[step]!]));

  const { stage, split, origins } = task;
  const window = { from, to, history: historyOf(task), depth: (task.window?.depth ?? 0) + 1 };
  const inputs = inputsBetween(task, from, to);
  const id = ledger.nextTask++;
  ledger.tasks.set(id, { id, stage, split, inputs, outputs: [], skipped: [], origins, window, holds: 0 });
  ledger.books[stage]!.openTasks++;
  for (const slice of inputs) countReader(partitionOf(ledger, slice), 1);

  for (const reader of ledger.tasks.values()) {
    const isReplaced = (slice: Slice) => slice.task === task.id && group.includes(partitionOf(ledger, slice));
    if (!reader.inputs.some(isReplaced)) continue;
    for (const slice of reader.inputs.filter(isReplaced)) {
      countReader(partitionOf(ledger, slice), -1);
      ledger.books[reader.stage]!.rowsTaken -= slice.to - slice.from;
    }
    reader.inputs = reader.inputs.filter((slice) => !isReplaced(slice));
  }
  for (const partition of group) {
    partition.taken.fill(partition.ref.rows);
    settle(ledger, partition, onRelease);
  }
}

function countReader(partition: Partition, change: 1 | -1): void {
  partition.readers += change;
  partition.children += change;
}

function endTask(ledger: Ledger, record: LedgerRecord & { kind: "ended" }, onRelease: OnRelease): void {
  const task = ledger.tasks.get(record.task)!;
  const book = ledger.books[task.stage]!;
  task.ended = record.how;
  book.openTasks--;
  if (!task.window) book.endedTasks++;
  if (task.split !== undefined && !task.window) addToRanges(book.finishedSplits, task.split);
  for (const [step, totals] of book.steps.entries()) {
    const [rowsIn, rowsOut, retries] = record.steps[step] ?? [0, 0, 0];
    totals.rowsIn += rowsIn;
    totals.rowsOut += rowsOut;
    totals.retries += retries;
  }
  for (const file of record.files) addFile(book, { ...file, task: task.id, origins: task.origins });
  for (const slice of task.inputs) {
    const partition = partitionOf(ledger, slice);
    partition.readers--;
    onRelease(partition);
  }
  forget(ledger, task, onRelease);
}

/** Nearly all files of a sink have one schema, which is held once. */
function addFile({ files }: Book, file: CommittedFile): void {
  const previous = files.at(-1)?.schema;
  if (previous && JSON.stringify(previous) === JSON.stringify(file.schema)) file.schema = previous;
  files.push(file);
}

function settle(ledger: Ledger, partition: Partition, onRelease: OnRelease): void {
  onRelease(partition);
  if (partition.settled || partition.children > 0 || hasUntakenRows(ledger, partition)) return;
  partition.settled = true;
  const task = ledger.tasks.get(partition.task)!;
  task.holds--;
  forget(ledger, task, onRelease);
}

/** Drops a task that no replay can need again, and then those above it that only it held. */
function forget(ledger: Ledger, task: Task, onRelease: OnRelease): void {
  if (!task.ended || task.holds > 0) return;
  ledger.tasks.delete(task.id);
  if (task.skipped.length > 0) ledger.books[task.stage]!.rejects.push(...summarise(task));
  for (const slice of task.inputs) {
    const partition = partitionOf(ledger, slice);
    partition.children--;
    settle(ledger, partition, onRelease);
  }
}
