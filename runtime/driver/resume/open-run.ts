// Decides how a driver starts: it resumes the run in the journal, begins a new one, or refuses because the job or its
// inputs have changed.
import { randomBytes } from "node:crypto";
import { sourceOf } from "../../connectors/read.ts";
import { sinkOf, writesOf } from "../../connectors/write.ts";
import { resumedPlan } from "../../plan/physical/resume.ts";
import { isCompaction, type Plan } from "../../protocol/plan.ts";
import {
  applyRecord,
  createLedger,
  isWanted,
  type Ledger,
  planRewind,
  snapshotRecords,
} from "../../scheduler/index.ts";
import { FINAL_PROGRESS_PREFIX } from "../../serve/server/final-progress.ts";
import type { WriteSpec } from "../../spec/schema/io.ts";
import { hasReason } from "../../storage/errors.ts";
import { checkConditionalWrites } from "../../storage/probe.ts";
import { storageFor } from "../../storage/registry.ts";
import { baseName, joinUrl } from "../../storage/url.ts";
import { InvalidJobError } from "../../support/errors.ts";
import { sumOf } from "../../support/iterables.ts";
import { count } from "../../support/units.ts";
import type { DriverOptions } from "../api.ts";
import { cacheOf } from "../cache/reader.ts";
import {
  claimForResume,
  claimForStart,
  type Claims,
  type EarlierRun,
  isUnreported,
  ownerOf,
  stopClaims,
} from "../commit/claims.ts";
import {
  type Entry,
  hasSucceeded,
  type JournalledRun,
  journalOf,
  ledgerOf,
  lettersUrl,
  partitionsUrl,
  peekJournal,
  removeStateTemps,
  type RunEntry,
  runOf,
} from "../journal/entries.ts";
import type { Journal } from "../journal/journal.ts";
import { type History, NO_HISTORY } from "../journal/read.ts";
import { differences } from "./differences.ts";

const MAX_DIFFERENCES = 10;

/** A run that this driver now owns. */
export interface OpenRun extends JournalledRun {
  /** The locations of the partitions that an earlier driver left and that are still wanted. */
  stored: Set<string>;
  /** Whoever ends the run must stop them, unless it has succeeded. */
  claims: Claims;
  succeeded: boolean;
}

/** Fences any earlier driver, then resumes its run or begins a new one. */
export async function openRun(options: DriverOptions): Promise<OpenRun> {
  const { stateUrl, fresh } = options;
  const journal = journalOf(stateUrl);
  // A run that will be refused should not stop a driver that is still at work.
  await Promise.all([
    fresh || peekJournal(stateUrl).then((peeked) => resumable(options, peeked)),
    checkConditionalWrites(stateUrl),
  ]);

  await journal.seal();
  await removeStateTemps(stateUrl);
  const entries = await journal.read().catch((error: unknown) => {
    if (fresh && hasReason(error, "JournalDamaged")) return NO_HISTORY;
    throw error;
  });
  const [head, succeeded] = [runOf(entries), hasSucceeded(entries)];
  const plan = fresh ? undefined : await resumable(options, entries);
  const opened =
    head && plan
      ? await resume(options, journalled(options, journal, head, await ledgerOf(plan, entries)), succeeded)
      : await begin(options, journal, head && { head, succeeded });
  journal.compacted = function* () {
    yield opened.head;
    yield* snapshotRecords(opened.ledger);
  };
  return opened;
}

/** The plan to go on with, or nothing if there is no work worth keeping. */
async function resumable(options: DriverOptions, entries: History<Entry>): Promise<Plan | undefined> {
  const earlier = runOf(entries);
  if (!earlier) return undefined;
  if (hasSucceeded(entries) && options.whenFinished === "report") return earlier.plan;
  const plan = resumedPlan(earlier.plan, options.plan);
  const changes = differences(earlier, { plan, code: options.code });
  if (hasSucceeded(entries))
    return changes.length === 0 && (await isUnreported(earlier)) ? earlier.plan : undefined;
  if (changes.length === 0 && plan === options.plan) return plan;
  if (!hasResults(await ledgerOf(earlier.plan, entries))) return undefined;
  if (changes.length > 0) throw cannotResume(options, "JobChanged", changes);
  return plan;
}

function hasResults({ stages, tasks }: Ledger): boolean {
  return (
    stages.some(({ endedTasks }) => endedTasks > 0) ||
    [...tasks.values()].some(({ outputs }) => outputs.length > 0)
  );
}

function cannotResume({ job }: DriverOptions, reason: string, changes: string[]): InvalidJobError {
  const more = changes.length > MAX_DIFFERENCES ? `; and ${changes.length - MAX_DIFFERENCES} more` : "";
  return new InvalidJobError(
    reason,
    `Job "${job}" has an unfinished run, which cannot be resumed: ${changes.slice(0, MAX_DIFFERENCES).join("; ")}${more}. ` +
      "Undo the change to resume it, or start again with --fresh (on a cluster, as a new job).",
  );
}

function journalled(options: DriverOptions, journal: Journal<Entry>, head: RunEntry, ledger: Ledger) {
  const scratchUrl = joinUrl(partitionsUrl(options.stateUrl), head.run);
  return { head, journal, ledger, scratchUrl, lettersUrl: joinUrl(lettersUrl(options.stateUrl), head.run) };
}

async function resume(options: DriverOptions, run: JournalledRun, succeeded: boolean): Promise<OpenRun> {
  const { head, journal, ledger } = run;
  if (succeeded) {
    await storageFor(run.lettersUrl).removeFolder(run.lettersUrl);
    await Promise.all(
      writesOf(head.plan).map(async (write) => sinkOf(write).claims?.release(write, head.run)),
    );
    return { ...run, stored: new Set(), claims: new Map(), succeeded };
  }
  const changes = await inputChanges(ledger);
  if (changes.length > 0 && !hasResults(ledger)) return begin(options, journal, { head, succeeded });
  if (changes.length > 0) throw cannotResume(options, "InputChanged", changes);
  const kept = await sweep(run);
  const rewound = await rewind(options, run, kept);
  if (rewound === "everything") return begin(options, journal, { head, succeeded });
  const stored = rewound ? await sweep(run) : kept;
  const claims = await claimForResume(options, run);
  const finished = sumOf(ledger.stages, ({ endedTasks }) => endedTasks);
  const fusion = ledger.plan === options.plan ? "" : " Its stages stay fused as they were when it began.";
  options.log.info(`Resuming from the journal, with ${count(finished, "task")} finished.${fusion}`);
  return { ...run, stored, claims, succeeded };
}

async function inputChanges({ plan, stages }: Ledger): Promise<string[]> {
  const compactions = plan.stages.filter(isCompaction);
  // Once the sinks have every row, the inputs no longer matter, and a commit may be half done.
  if (compactions.length > 0 && compactions.every(({ id }) => stages[id]!.listed)) return [];
  const changes = plan.stages.map(async ({ id, steps: [first] }) =>
    first?.kind === "read" && !cacheOf(plan, first)
      ? (sourceOf(first.read).changes?.(first, stages[id]!.splits, stages[id]!.listed) ?? [])
      : [],
  );
  return (await Promise.all(changes)).flat();
}

/** Deletes what earlier drivers stored but did not commit or did not get to delete, and returns the rest. */
async function sweep({ scratchUrl, ledger, journal: { generation } }: JournalledRun): Promise<Set<string>> {
  const storage = storageFor(scratchUrl);
  const partitions = [...ledger.tasks.values()].flatMap(({ outputs }) => outputs);
  const wanted = new Set(
    partitions.filter((one) => isWanted(ledger, one)).map(({ ref }) => baseName(ref.location)),
  );
  const [stored, orphans]: [string[], string[]] = [[], []];
  for await (const page of storage.list(scratchUrl)) {
    for (const { url } of page) {
      const writtenIn = Number(/^a(\d+)-/.exec(baseName(url))?.[1] ?? 0);
      if (wanted.has(baseName(url))) stored.push(url);
      else if (writtenIn < generation && !baseName(url).startsWith(FINAL_PROGRESS_PREFIX)) orphans.push(url);
    }
  }
  await storage.remove(orphans);
  return new Set(stored);
}

/** Takes back what a resumed run cannot build on, and says how much that was. `everything` is left to the caller. */
async function rewind(
  { job, log }: DriverOptions,
  { journal, ledger }: JournalledRun,
  stored: Set<string>,
): Promise<"splits" | "everything" | undefined> {
  const plan = planRewind(ledger, ({ ref }) => stored.has(ref.location));
  if (plan?.kind === "impossible") {
    throw new InvalidJobError(
      "CannotRewind",
      `Job "${job}" cannot be resumed: ${plan.why}, and the rows that stage "${plan.stage}" has delivered cannot be ` +
        "taken back. Start again with --fresh (on a cluster, as a new job), which delivers them again.",
    );
  }
  if (plan?.kind === "everything") log.warn(`Starting again from the beginning: ${plan.why}.`);
  if (plan?.kind !== "splits") return plan?.kind;
  log.warn(`Doing ${count(plan.splits, "split")} again: ${plan.why}.`);
  const record = { kind: "rewound", origins: plan.origins } as const;
  applyRecord(ledger, record);
  journal.append(record);
  await journal.commit();
  return plan.kind;
}

async function begin(
  options: DriverOptions,
  journal: Journal<Entry>,
  earlier?: EarlierRun,
): Promise<OpenRun> {
  const { job, plan, code, versions, stateUrl, log } = options;
  const stamp = new Date().toISOString().replaceAll(/\D/g, "").slice(0, 14);
  const head: RunEntry = {
    kind: "run",
    run: `${stamp}-${randomBytes(4).toString("hex")}`,
    job,
    plan,
    code,
    versions,
  };
  const wasLost = !earlier && !options.fresh && (options.hadJournal || (await hasLeftovers(options)));
  const run = journalled(options, journal, head, createLedger(plan));
  const claims = await claimForStart(options, run, earlier);
  if (wasLost)
    log.warn(`An earlier run's journal is gone from ${journal.url}. Starting again from the beginning.`);
  const folders = [partitionsUrl(stateUrl), lettersUrl(stateUrl)];
  await Promise.all(folders.map((folder) => storageFor(stateUrl).removeFolder(folder))).catch(
    async (error: unknown) => {
      await stopClaims(claims);
      throw error;
    },
  );
  return { ...run, stored: new Set(), claims, succeeded: false };
}

async function hasLeftovers({ plan, stateUrl }: DriverOptions): Promise<boolean> {
  const hasPartitions = async () => {
    for await (const page of storageFor(stateUrl).list(partitionsUrl(stateUrl)))
      if (page.length > 0) return true;
    return false;
  };
  const isClaimed = async (write: WriteSpec) =>
    (await sinkOf(write).claims?.owners(write))?.includes(ownerOf(stateUrl));
  const answers = [hasPartitions(), ...writesOf(plan).map(isClaimed)];
  // `checkSinks` gives the better error for a sink that cannot be listed.
  return (await Promise.all(answers.map((answer) => answer.catch(() => false)))).includes(true);
}
