import { commitSink } from "../formats/commit.ts";
import type { PhysicalStage } from "../plan/plan.ts";
import type { Book } from "../scheduler/ledger.ts";
import { storageFor } from "../storage/open.ts";
import { removeStale } from "./cache/folders.ts";
import { readerOf } from "./cache/reader.ts";
import { writeDeadLetters } from "./dead-letters.ts";
import { describeLineage, removeOtherLineage, writeLineage } from "./lineage-file.ts";
import type { OpenRun } from "./open-run.ts";
import { finalFiles, knownSchema, sinkStep } from "./results.ts";

const shown = new WeakMap<Book, Promise<void>>();

/** Shows the results of a run whose tasks have all ended. The next driver repeats it if this one dies part-way. */
export async function finishRun(opened: OpenRun): Promise<void> {
  const { journal, ledger, head, scratchUrl } = opened;
  // Nothing may be shown before the journal has settled which files are the output.
  await journal.commit();
  await journal.checkFence();
  await writeDeadLetters(ledger, head.run);
  await Promise.all([
    ...ledger.plan.stages.map((stage) => showSink(opened, stage)),
    storageFor(scratchUrl).removeFolder(scratchUrl),
  ]);
  journal.compacted = undefined;
  journal.append({ kind: "succeeded" });
  await journal.commit();
}

/** Shows a cache as soon as it is full: its reader waits for that, and it outlives a failure further down. */
export async function showCache(opened: OpenRun, stage: PhysicalStage): Promise<void> {
  await opened.journal.commit();
  await opened.journal.checkFence();
  await showSink(opened, stage);
}

/** Once for each driver, since the run may end while a cache is being shown. */
function showSink(opened: OpenRun, stage: PhysicalStage): Promise<void> {
  const book = opened.ledger.books[stage.id]!;
  if (!shown.has(book)) shown.set(book, commit(opened, stage));
  return shown.get(book)!;
}

async function commit({ ledger, head }: OpenRun, stage: PhysicalStage): Promise<void> {
  const write = sinkStep(stage)?.write;
  if (write?.path === undefined || write.module !== undefined) return;
  const { run, job } = head;
  const sink = { path: write.path, secretName: write.secretName };
  await writeLineage(sink, describeLineage(ledger, head, stage));
  await commitSink(write, { run, job, files: finalFiles(ledger, stage), schema: knownSchema(ledger, stage) });
  if (write.mode !== "append") await removeOtherLineage(sink, run);
  if (readerOf(ledger.plan, stage)) await removeStale(write.path);
}
