// The driver's half of the file sink. A run holds a claim from its start. To commit, it locks each sink, writes a commit
// record, moves its staged files into place and replaces `_SUCCESS`. The record lets any run undo a partial commit.
import type { WriteSpec } from "../../../spec/schema/io.ts";
import { storageFor } from "../../../storage/registry.ts";
import { allSettled } from "../../../support/async.ts";
import type { Claim, ClaimPurpose, Commit, WritingRun } from "../../sink.ts";
import type { WriteFormat } from "../format.ts";
import { type FileSinkSpec, stagingFolder } from "../layout/paths.ts";
import { FileClaim, removeWriter } from "./claim.ts";
import { prepareCommit } from "./commit.ts";
import { breakLocks, withLocks } from "./lock.ts";
import { removeAbandoned } from "./other-runs.ts";
import { prepareReplacement } from "./replace.ts";
import { replacesSome } from "./standing.ts";

export { checkFileSinks } from "./check.ts";
export { historyOf } from "./history.ts";
export { readRecord } from "./record.ts";
export { rollBack } from "./rollback.ts";
export { listClaims } from "./claim.ts";

export async function openClaim(
  write: FileSinkSpec,
  writer: WritingRun,
  purpose: ClaimPurpose,
): Promise<Claim> {
  if (purpose === "resume") await breakLocks(write, writer.run);
  return FileClaim.open(write, writer, purpose === "start" ? "starting" : "running");
}

export async function commitAll(
  commits: Commit[],
  formatOf: (write: WriteSpec) => WriteFormat,
): Promise<void> {
  const claims = commits.map(({ claim }) => claim as FileClaim);
  await withLocks(claims, async (locks) => {
    // No sink changes if another refuses.
    const prepared = await allSettled(
      locks.map((lock, at) => {
        const prepare = replacesSome(lock.write.mode) ? prepareReplacement : prepareCommit;
        return prepare(lock, formatOf(lock.write), commits[at]!);
      }),
    );
    await allSettled(prepared.map((apply) => apply()));
  });
  await allSettled(
    claims.flatMap((claim) => [removeStaging(claim.write, claim.writer.run), removeAbandoned(claim)]),
  );
}

export async function releaseRun(write: FileSinkSpec, run: string): Promise<void> {
  await allSettled([removeWriter(write, run), removeStaging(write, run)]);
}

function removeStaging(write: FileSinkSpec, run: string): Promise<void> {
  return storageFor(write.path, write.secretName).removeFolder(stagingFolder(write, run));
}
