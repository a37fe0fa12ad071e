import { sinkOf, writesOf } from "../../connectors/write.ts";
import { storageFor } from "../../storage/registry.ts";
import { allSettled } from "../../support/async.ts";
import { hasSucceeded, peekJournal, runOf } from "../journal/entries.ts";
import { removeDeadLetterTemps } from "./dead-letters.ts";
import { foldersToClear } from "./letter-folders.ts";

/**
 * Removes a job's journal, partitions and staged files. The output of a run that succeeded stays. One that did not has
 * its appends rolled back, since a job that takes its place would repeat them.
 */
export async function discardRun(stateUrl: string): Promise<void> {
  const history = await peekJournal(stateUrl);
  const head = runOf(history);
  if (head) {
    const { job, run, plan } = head;
    await allSettled(
      writesOf(plan).map(async (write) =>
        hasSucceeded(history)
          ? sinkOf(write).claims?.release(write, run)
          : sinkOf(write).abort(write, { job, run }, "deleted"),
      ),
    );
    if (!hasSucceeded(history)) await removeDeadLetterTemps(await foldersToClear(head, stateUrl), run);
  }
  // Last, so that a failure above can be mended by trying again.
  await storageFor(stateUrl).removeFolder(stateUrl);
}
