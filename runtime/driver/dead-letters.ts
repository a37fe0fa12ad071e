import type { SkippedRow } from "../protocol/work.ts";
import type { Ledger } from "../scheduler/ledger.ts";
import { storageFor } from "../storage/open.ts";
import { joinUrl } from "../storage/url.ts";
import type { RunEntry } from "./journal/entries.ts";

function fileOf(folder: string, stage: string, run: string): string {
  return joinUrl(folder, `${stage}-${run}.jsonl`);
}

function toLine({ stage, source, row, error, data }: SkippedRow): Uint8Array {
  return Buffer.from(`${JSON.stringify({ stage, source, row, error, data })}\n`);
}

/** One file for each stage and run, so writing again after a resume replaces it and repeats no row. */
export async function writeDeadLetters({ plan, books }: Ledger, run: string): Promise<void> {
  const writes = plan.stages.flatMap(({ id, steps }) =>
    steps.map(async ({ name, skip }) => {
      const rows = books[id]!.skipped.filter(({ stage }) => stage === name);
      if (skip?.deadLetter === undefined || rows.length === 0) return;
      rows.sort((a, b) => (a.source === b.source ? a.row - b.row : a.source < b.source ? -1 : 1));
      const url = fileOf(skip.deadLetter, name, run);
      await storageFor(url).write(url, Buffer.concat(rows.map(toLine)), { durable: true });
    }),
  );
  await Promise.all(writes);
}

/** For a run that is given up: the next one finds the same bad rows, which would then be listed twice. */
export async function removeDeadLetters({ plan, run }: RunEntry): Promise<void> {
  for (const { name, skip } of plan.stages.flatMap(({ steps }) => steps)) {
    if (skip?.deadLetter !== undefined)
      await storageFor(skip.deadLetter).remove([fileOf(skip.deadLetter, name, run)]);
  }
}
