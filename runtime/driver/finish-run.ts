import { commitSink } from "../formats/commit.ts";
import type { PhysicalStage } from "../plan/plan.ts";
import { storageFor } from "../storage/open.ts";
import { writeDeadLetters } from "./dead-letters.ts";
import { describeLineage, removeOtherLineage, writeLineage } from "./lineage-file.ts";
import type { OpenRun } from "./open-run.ts";
import { finalFiles, knownSchema, sinkStep } from "./results.ts";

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

async function showSink({ ledger, head }: OpenRun, stage: PhysicalStage): Promise<void> {
  const write = sinkStep(stage)?.write;
  if (write?.path === undefined || write.module !== undefined) return;
  const { run, job } = head;
  const sink = { path: write.path, secretName: write.secretName };
  await writeLineage(sink, describeLineage(ledger, head, stage));
  await commitSink(write, { run, job, files: finalFiles(ledger, stage), schema: knownSchema(ledger, stage) });
  if (write.mode !== "append") await removeOtherLineage(sink, run);
}
