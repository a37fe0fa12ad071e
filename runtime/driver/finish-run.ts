import { prepareCommit } from "../formats/commit.ts";
import type { PhysicalStage } from "../plan/plan.ts";
import type { Book } from "../scheduler/ledger.ts";
import { storageFor } from "../storage/open.ts";
import { removeStale } from "./cache/folders.ts";
import { readerOf } from "./cache/reader.ts";
import { writeDeadLetters } from "./dead-letters.ts";
import { describeLineage, removeOtherLineage, writeLineage } from "./lineage-file.ts";
import type { OpenRun } from "./open-run.ts";
import { finalFiles, knownSchema, sinkStep } from "./results.ts";

type Show = () => Promise<void>;

const prepared = new WeakMap<Book, Promise<Show>>();

/** Shows the results of a run whose tasks have all ended. The next driver repeats it if this one dies part-way. */
export async function finishRun(opened: OpenRun): Promise<void> {
  const { journal, ledger, head, scratchUrl } = opened;
  // Nothing may be shown before the journal has settled which files are the output.
  await journal.commit();
  await journal.checkFence();
  await writeDeadLetters(ledger, head.run);
  // If one sink refused after another had appended, the run that mends the job would append those rows again.
  const shows = await Promise.all(ledger.plan.stages.map((stage) => prepareSink(opened, stage)));
  await Promise.all([...shows.map((show) => show()), storageFor(scratchUrl).removeFolder(scratchUrl)]);
  journal.compacted = undefined;
  journal.append({ kind: "succeeded" });
  await journal.commit();
}

/** Shows a cache as soon as it is full: its reader waits for that, and it outlives a failure further down. */
export async function showCache(opened: OpenRun, stage: PhysicalStage): Promise<void> {
  await opened.journal.commit();
  await opened.journal.checkFence();
  const show = await prepareSink(opened, stage);
  await show();
}

/** Once for each driver, since the run may end while a cache is being shown. */
async function prepareSink(opened: OpenRun, stage: PhysicalStage): Promise<Show> {
  const book = opened.ledger.books[stage.id]!;
  if (!prepared.has(book)) prepared.set(book, prepare(opened, stage).then(once));
  return prepared.get(book)!;
}

function once(show: Show): Show {
  let shown: Promise<void> | undefined;
  return () => (shown ??= show());
}

async function prepare({ ledger, head }: OpenRun, stage: PhysicalStage): Promise<Show> {
  const write = sinkStep(stage)?.write;
  if (write?.path === undefined || write.module !== undefined) return async () => {};
  const { run, job } = head;
  const sink = { path: write.path, secretName: write.secretName };
  const [files, schema] = [finalFiles(ledger, stage), knownSchema(ledger, stage)];
  const commit = await prepareCommit(write, { run, job, files, schema });
  return async () => {
    await writeLineage(sink, describeLineage(ledger, head, stage));
    await commit();
    if (write.mode !== "append") await removeOtherLineage(sink, run);
    if (readerOf(ledger.plan, stage)) await removeStale(sink.path);
  };
}
