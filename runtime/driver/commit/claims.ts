// A run claims its sinks before it writes, so that two jobs cannot commit to one folder at once. A new run also
// removes what the job's earlier runs have left there.
import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import { hostname } from "node:os";
import { resolve } from "node:path";
import { hasCommitted } from "../../connectors/files/commit/standing.ts";
import type { Claim, ClaimStore, WritingRun } from "../../connectors/sink.ts";
import { checkSinks, sinkOf, writesOf } from "../../connectors/write.ts";
import type { PhysicalStage, Plan } from "../../protocol/plan.ts";
import type { WriteSpec } from "../../spec/schema/io.ts";
import { realUrl } from "../../storage/real-paths.ts";
import { hasScheme, isInside } from "../../storage/url.ts";
import { allSettled } from "../../support/async.ts";
import { messageOf } from "../../support/errors.ts";
import { type DriverOptions, leaseSeconds } from "../api.ts";
import { cacheFills } from "../cache/reader.ts";
import { incrementalSinks } from "../incremental/sinks.ts";
import type { Entry, JournalledRun, RunEntry } from "../journal/entries.ts";
import type { Journal } from "../journal/journal.ts";
import { removeDeadLetters, removeDeadLetterTemps } from "./dead-letters.ts";
import { endRedrives } from "./redrive-record.ts";
import { redriverOf } from "./redrive.ts";
import { foldersToClear } from "./letter-folders.ts";
import { sinkStep } from "./results.ts";

/** A run's claim on each sink that has claims, by the stage's id. */
export type Claims = Map<number, Claim>;

/** The run that the journal held before a new one began. */
export interface EarlierRun {
  head: RunEntry;
  succeeded: boolean;
}

/** A cache needs no claim while it is filled, since it has a folder of its own. */
function claimedSinks(plan: Plan): { id: number; write: WriteSpec; store: ClaimStore }[] {
  return plan.stages.flatMap((stage) => {
    const write = sinkStep(stage)?.write;
    const store = write && sinkOf(write).claims;
    return store && !cacheFills(plan).includes(stage) ? { id: stage.id, write, store } : [];
  });
}

/** Tells a job's own runs from those of other jobs, even of the same name, without giving away where its state is. */
export function ownerOf(stateUrl: string): string {
  const place = hasScheme(stateUrl) ? stateUrl : `${hostname()}:${realUrl(stateUrl)}`;
  return createHash("sha256").update(place).digest("hex").slice(0, 32);
}

function writerOf({ job, stateUrl, log }: DriverOptions, journal: Journal<Entry>, run: string): WritingRun {
  const checkFence = () => journal.checkFence();
  return { job, run, owner: ownerOf(stateUrl), leaseSeconds: leaseSeconds(), checkFence, log };
}

export async function stopClaims(claims: Claims): Promise<void> {
  await Promise.all([...claims.values()].map((claim) => claim.stop()));
}

/** A run that is resumed was admitted when it began. If another job has started since, their commits take turns. */
export async function claimForResume(
  options: DriverOptions,
  { journal, ledger, head }: JournalledRun,
): Promise<Claims> {
  await checkSinks(ledger.plan, { run: head.run, keep: ownFiles(options) });
  const writer = writerOf(options, journal, head.run);
  const claims: Claims = new Map();
  const opening = claimedSinks(ledger.plan).map(async ({ id, write, store }) => {
    claims.set(id, await store.open(write, writer, "resume"));
  });
  await allSettled(opening).catch(async (error: unknown) => {
    await stopClaims(claims);
    throw error;
  });
  return claims;
}

/** Claims the sinks for a new run, and removes the job's earlier runs from them. Nothing is removed if a sink refuses. */
export async function claimForStart(
  options: DriverOptions,
  { journal, head }: JournalledRun,
  earlier: EarlierRun | undefined,
  /** Called when no other job can commit to the sinks, and before `head` is journalled. It may refuse the run. */
  onAdmitted: () => Promise<void>,
): Promise<Claims> {
  const { plan, run } = head;
  const writer = writerOf(options, journal, run);
  const keep = ownFiles(options);
  const replaced = earlier?.head.run;
  await checkSinks(plan, {
    run,
    keep,
    replaces: (other) => other.run === replaced || other.owner === writer.owner,
  });
  const claims: Claims = new Map();
  try {
    const admitted = await allSettled(
      claimedSinks(plan).map(async ({ id, write, store }) => {
        const claim = await store.open(write, writer, "start");
        claims.set(id, claim);
        return (await claim.admit(replaced)).map((other) => ({ write, other }));
      }),
    );
    const others = admitted.flat();
    // An earlier redrive that has taken its letters must not be rolled back.
    if (plan.isRedrive) await endRedrives(redriverOf(head.job, [plan, earlier?.head.plan ?? plan]));
    await onAdmitted();
    // The journal comes last: until it is reset, it tells the next driver what is left to remove.
    if (earlier) await removeEarlier(options, writer, earlier);
    for (const { write, other } of others) {
      // A run of this job whose journal is gone or damaged can never be resumed.
      if (!other.isOver || other.owner !== writer.owner) continue;
      await sinkOf(write).abort({ ...write, mode: other.mode }, { ...writer, run: other.run }, "replaced");
      await removeLetters(options, { ...head, run: other.run });
    }
    await journal.reset([head]);
    if (others.length > 0 || earlier) await checkSinks(plan, { run, keep });
  } catch (error) {
    await Promise.allSettled([...claims.values()].map((claim) => claim.release()));
    throw error;
  }
  return claims;
}

/** Removes what these stages of a run's journalled plan have written. Nothing is removed if a sink of its new plan refuses. */
export async function abortStages(
  options: DriverOptions,
  { journal, head, ledger }: JournalledRun,
  stages: PhysicalStage[],
): Promise<void> {
  await checkSinks(ledger.plan, { run: head.run, keep: ownFiles(options) });
  const writer = writerOf(options, journal, head.run);
  await removeEarlier(options, writer, {
    head: { ...head, plan: { ...head.plan, stages } },
    succeeded: false,
  });
}

async function removeEarlier(
  options: DriverOptions,
  writer: WritingRun,
  { head, succeeded }: EarlierRun,
): Promise<void> {
  const paths = writesOf(options.plan).flatMap(({ path }) => (path === undefined ? [] : realUrl(path)));
  const isReused = (path: string) => paths.some((other) => isInside(other, path) && isInside(path, other));
  const removals = writesOf(head.plan).map(async (write) => {
    try {
      await (succeeded
        ? sinkOf(write).claims?.release(write, head.run)
        : sinkOf(write).abort(write, { ...writer, run: head.run }, "replaced"));
    } catch (error) {
      // Going on could repeat its rows, but only in a sink that the job still writes to.
      if (write.path === undefined || isReused(realUrl(write.path))) throw error;
      warnOfLeftovers(options, error);
    }
  });
  await allSettled(removals);
  if (!succeeded) await removeLetters(options, head);
}

async function removeLetters(options: DriverOptions, head: RunEntry): Promise<void> {
  // An incremental commit stands, and the next run will not meet its bad rows again.
  const answers = incrementalSinks(head.plan).map(({ write }) =>
    hasCommitted(write, head.run).catch(() => true),
  );
  if ((await Promise.all(answers)).includes(true)) return;
  const folders = await foldersToClear(head, options.stateUrl);
  await allSettled([removeDeadLetters(folders, head), removeDeadLetterTemps(folders, head.run)]).catch(
    (error: unknown) => warnOfLeftovers(options, error),
  );
}

function warnOfLeftovers({ log }: DriverOptions, error: unknown): void {
  log.warn(`Could not remove the earlier run's files: ${messageOf(error)}`);
}

/** Whether the driver of a run that has succeeded was stopped before it could say so. */
export async function isUnreported({ plan, run }: RunEntry): Promise<boolean> {
  // Another run repeats no row of an incremental sink, and takes up what has arrived since.
  const repeatable = incrementalSinks(plan).flatMap(({ id, sources }) => (sources.length > 0 ? id : []));
  const answers = claimedSinks(plan)
    .filter(({ id }) => !repeatable.includes(id))
    .map(({ write, store }) => store.isCommitting(write, run));
  return (await allSettled(answers)).includes(true);
}

/** What no sink may overwrite: the job's state, its code, and files that its arguments name, such as a model. */
function ownFiles({ stateUrl, codeDir, manifestDir = codeDir, code, plan }: DriverOptions): string[] {
  const steps = plan.stages.flatMap((stage) => stage.steps);
  const args = steps.flatMap((step) => ("args" in step ? Object.values(step.args) : []));
  const names = [...Object.keys(code), ...args.filter((value) => typeof value === "string")];
  const files = names.flatMap((name) => [resolve(codeDir, name), resolve(manifestDir, name)]).filter(isFile);
  return [stateUrl, codeDir, manifestDir, ...new Set(files)];
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    // Most arguments are not paths at all.
    return false;
  }
}
