import type { WriteSpec } from "../spec/schema/job.ts";
import { storageFor } from "../storage/registry.ts";
import { allSettled } from "../support/async.ts";
import { Claim } from "./files/commit/claim.ts";
import { type Commit, prepareShow } from "./files/commit/commit.ts";
import { withLocks } from "./files/commit/lock.ts";
import { removeAbandoned } from "./files/commit/other-runs.ts";
import { removeWriter } from "./files/commit/writers.ts";
import { type FileSink, isFileSink, stagingFolder } from "./files/layout/paths.ts";

export { admit } from "./files/commit/admit.ts";
export { Claim, type Writer } from "./files/commit/claim.ts";
export { breakLocks } from "./files/commit/lock.ts";
export { readRecord } from "./files/commit/record.ts";
export { rollBack } from "./files/commit/rollback.ts";
export type { Commit } from "./files/commit/commit.ts";
export { listClaims } from "./files/commit/writers.ts";
export { checkSinks } from "./files/commit/check.ts";
export { planCompactions } from "./files/write/plan-compactions.ts";
export { readSuccess, streamSuccess, type Success, type SuccessFile } from "./files/layout/success.ts";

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
