import type { PhysicalStage } from "../protocol/plan.ts";
import { mix, mixInteger, permute } from "../support/hash.ts";
import { type Book, closeStages, type Ledger } from "./ledger.ts";

/** Takes the source's next split. */
export function takeSplit({ id, splitSeed }: PhysicalStage, book: Book): number {
  if (book.redoSplits?.length) return book.redoSplits.pop()!;
  const turn = book.nextSplit++;
  if (splitSeed === undefined) return turn;
  return permute(turn, book.splits.length, mix(mixInteger(id, splitSeed), book.epoch ?? 0));
}

/** Whether the stage will run over its input again, once it has finished this epoch. */
export function repeats({ books }: Ledger, { id, epochs = 1 }: PhysicalStage): boolean {
  return (books[id]!.epoch ?? 0) + 1 < epochs && !books.some(({ stopped }) => stopped);
}

/** Sets the stages that have another epoch to run back to their start. */
export function beginEpoch(ledger: Ledger): void {
  const { plan, books, tasks } = ledger;
  // Rows that a limit turned away belong to the epoch that is over.
  for (const { outputs, stage } of tasks.values()) {
    for (const [edge, consumer] of plan.stages[stage]!.consumers.entries()) {
      if (books[consumer]!.closed) for (const output of outputs) output.taken[edge] = output.ref.rows;
    }
  }
  for (const stage of plan.stages.filter((one) => repeats(ledger, one))) {
    const book = books[stage.id]!;
    Object.assign(book, { epoch: (book.epoch ?? 0) + 1, nextSplit: 0, finishedSplits: [], rowsTaken: 0 });
  }
  closeStages(ledger);
}
