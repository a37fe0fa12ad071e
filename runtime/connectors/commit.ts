import type { WriteSpec } from "../spec/schema/job.ts";
import { storageFor } from "../storage/registry.ts";
import { allSettled } from "../support/async.ts";
import { Claim } from "./commit/claim.ts";
import { withLocks } from "./commit/lock.ts";
import { removeAbandoned } from "./commit/other-runs.ts";
import { type Commit, prepareShow } from "./commit/show.ts";
import { removeWriter } from "./commit/writers.ts";
import { type FileSink, isFileSink, stagingFolder } from "./sink/layout.ts";

export { admit } from "./commit/admit.ts";
export { Claim, type Writer } from "./commit/claim.ts";
export { breakLocks } from "./commit/lock.ts";
export { readRecord } from "./commit/record.ts";
export { rollBack } from "./commit/roll-back.ts";
export type { Commit } from "./commit/show.ts";
export { listClaims } from "./commit/writers.ts";
export { checkSinks } from "./sink/check.ts";
export { planCompactions } from "./sink/plan-rewrites.ts";
export { readSuccess, streamSuccess, type Success, type SuccessFile } from "./sink/success.ts";

/**
 * Shows a run's staged files in each sink. After a crash at any point, calling it again with the same files finishes
 * the job. Until the claims are released, `rollBack` can undo it.
 */
export async function commitSinks(sinks: { claim: Claim; commit: Commit }[]): Promise<void> {
  const claims = sinks.map(({ claim }) => claim);
  await withLocks(claims, async (locks) => {
    // No sink shows a file if another refuses.
    const shows = await allSettled(locks.map((lock, at) => prepareShow(lock, sinks[at]!.commit)));
    await allSettled(shows.map((show) => show()));
  });
  await allSettled(
    claims.flatMap((claim) => [removeStaging(claim.write, claim.writer.run), removeAbandoned(claim)]),
  );
}

/** Commits one sink for good, whatever becomes of the rest of its job. */
export async function commitSink(
  write: WriteSpec,
  commit: Commit,
  checkFence?: () => Promise<void>,
): Promise<void> {
  if (!isFileSink(write)) return;
  const claim = await Claim.open(write, { job: commit.job, run: commit.run, checkFence });
  try {
    await commitSinks([{ claim, commit }]);
    await claim.release();
  } finally {
    await claim.stop();
  }
}

/** Removes all but the output of a run that has succeeded. */
export async function releaseSink(write: FileSink, run: string): Promise<void> {
  await allSettled([removeWriter(write, run), removeStaging(write, run)]);
}

function removeStaging(write: FileSink, run: string): Promise<void> {
  return storageFor(write.path, write.secretName).removeFolder(stagingFolder(write, run));
}
