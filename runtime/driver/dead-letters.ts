import type { SkippedRow } from "../protocol/work.ts";
import type { Ledger } from "../scheduler/ledger.ts";
import { storageFor } from "../storage/open.ts";
import { joinUrl } from "../storage/url.ts";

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
      const url = joinUrl(skip.deadLetter, `${name}-${run}.jsonl`);
      await storageFor(url).write(url, Buffer.concat(rows.map(toLine)), { durable: true });
    }),
  );
  await Promise.all(writes);
}
