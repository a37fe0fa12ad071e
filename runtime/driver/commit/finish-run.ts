import { type Commit, commitSink, commitSinks } from "../../connectors/commit.ts";
import type { PhysicalStage } from "../../protocol/plan.ts";
import type { Book } from "../../scheduler/ledger.ts";
import { storageFor } from "../../storage/registry.ts";
import { allSettled } from "../../support/async.ts";
import type { Logger } from "../../support/log.ts";
import { removeStale } from "../cache/folders.ts";
import { readerOf } from "../cache/reader.ts";
import type { OpenRun } from "../resume/open-run.ts";
import { removeDeadLetterTemps } from "../resume/temp-files.ts";
import { writeDeadLetters } from "./dead-letters.ts";
import { describeLineage, writeLineage } from "./lineage-file.ts";
import { finalFiles, knownSchema, sinkStep } from "./results.ts";

const shownCaches = new WeakMap<Book, Promise<void>>();

/** Shows the results of a run whose tasks have all ended. The next driver repeats it if this one dies part-way. */
export async function finishRun(opened: OpenRun, log: Logger): Promise<void> {
  const { journal, ledger, head, scratchUrl, lettersUrl, claims } = opened;
  const { stages } = ledger.plan;
  const caches = stages.filter((stage) => sinkStep(stage) && readerOf(ledger.plan, stage));
  // Nothing may be shown before the journal has settled which files are the output.
  await journal.commit();
  await journal.checkFence();
  await writeDeadLetters(opened, log);
  await allSettled([
    commitSinks([...claims].map(([id, claim]) => ({ claim, commit: commitOf(opened, stages[id]!) }))),
    ...caches.map((stage) => commitCache(opened, stage)),
    storageFor(scratchUrl).removeFolder(scratchUrl),
    removeDeadLetterTemps(ledger.plan, head.run),
  ]);
  journal.compacted = undefined;
  journal.append({ kind: "succeeded" });
  await journal.commit();
  // Only now, since a driver that repeats the commit reads them again.
  await storageFor(lettersUrl).removeFolder(lettersUrl);
  // This must come last: while a claim is left, the same command finishes this run, and does not start another.
  await allSettled([...claims.values()].map((claim) => claim.release()));
}

/** Shows a cache as soon as it is full: its reader waits for that, and it outlives a failure further down. */
export async function showCache(opened: OpenRun, stage: PhysicalStage): Promise<void> {
  await opened.journal.commit();
  await opened.journal.checkFence();
  await commitCache(opened, stage);
}

/** Once for each driver, since the run may end while a cache is being shown. */
function commitCache(opened: OpenRun, stage: PhysicalStage): Promise<void> {
  const book = opened.ledger.books[stage.id]!;
  const { write } = sinkStep(stage)!;
  const show = () =>
    commitSink(write, commitOf(opened, stage), () => opened.journal.checkFence()).then(() =>
      removeStale(write.path!),
    );
  if (!shownCaches.has(book)) shownCaches.set(book, show());
  return shownCaches.get(book)!;
}

function commitOf({ ledger, head }: OpenRun, stage: PhysicalStage): Commit {
  const { path, secretName } = sinkStep(stage)!.write;
  return {
    run: head.run,
    job: head.job,
    files: finalFiles(ledger, stage),
    schema: knownSchema(ledger, stage),
    writeLineage: () => writeLineage({ path: path!, secretName }, describeLineage(ledger, head, stage)),
  };
}
