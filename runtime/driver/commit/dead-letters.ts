import type { Letter, Rejects } from "../../protocol/journal.ts";
import { rejectsOf } from "../../scheduler/index.ts";
import { hasReason } from "../../storage/errors.ts";
import { storageFor } from "../../storage/registry.ts";
import { baseName, joinUrl } from "../../storage/url.ts";
import { mapOrdered } from "../../support/async.ts";
import { JobError, messageOf } from "../../support/errors.ts";
import { sumOf } from "../../support/iterables.ts";
import type { Logger } from "../../support/log.ts";
import { count } from "../../support/units.ts";
import type { JournalledRun, RunEntry } from "../journal/entries.ts";
import { type LetterFolder, recordLetterFolders } from "./letter-folders.ts";

const READS_IN_FLIGHT = 8;

/** A redrive's files are staged until its commit, which also takes away the letters that they replace. */
export function letterFile(folder: string, stage: string, run: string, isStaged = false): string {
  return joinUrl(folder, `${isStaged ? "_" : ""}${stage}-${run}.jsonl`);
}

/** The run in the name of a dead-letter file. Nothing for any other name, such as that of a staged file or a copy. */
export function runOfFile(url: string): string | undefined {
  return /^[^_.].*-(\d{14}-[\da-f]{8})\.jsonl$/.exec(baseName(url))?.[1];
}

async function readLetter(lettersUrl: string, letter: Letter): Promise<Uint8Array> {
  if ("line" in letter) return Buffer.from(letter.line);
  const { name, start, end } = letter;
  const url = joinUrl(lettersUrl, name);
  const lost = () =>
    new JobError(
      "DeadLetterLost",
      `${url} held skipped rows, and is missing or cut short. Run the job again with --fresh, and keep others from ` +
        "deleting under storage.url.",
    );
  const bytes = await storageFor(url)
    .read(url, { start, end })
    .catch((error: unknown) => {
      throw hasReason(error, "ObjectNotFound") ? lost() : error;
    });
  if (bytes.length !== end - start) throw lost();
  return bytes;
}

/**
 * Joins the letters that workers have stored, leaving out those of attempts that did not count. There is one file for
 * each stage and run, so writing again after a resume replaces it and repeats no row.
 */
export async function writeDeadLetters(run: JournalledRun, log: Logger): Promise<void> {
  const { ledger, head, lettersUrl } = run;
  const folders = await recordLetterFolders(run, ledger.plan);
  for (const { id, steps } of ledger.plan.stages) {
    for (const { name, skip } of steps) {
      const own = folders.filter(({ stage }) => stage === name);
      const latest = own.pop();
      if (!latest) continue;
      const rejects = rejectsOf(ledger, id).filter(({ stage }) => stage === name);
      const letters = rejects.flatMap((one) => one.letters);
      const url = letterFile(latest.folder, name, head.run, ledger.plan.isRedrive);
      const warn = (what: string) => (error: unknown) =>
        log.warn(`${what}: ${messageOf(error)}`, { stage: name });
      const writing = writeLetters(url, letters, lettersUrl);
      // Letters from before `deadLetter` was removed go to its last folder, which may be why it was removed.
      const isWanted = skip?.deadLetter !== undefined || ledger.plan.isRedrive;
      await (isWanted ? writing : writing.catch(warn("Could not write the earlier dead letters")));
      await removeDeadLetters(own, head).catch(warn("Could not remove dead letters from an earlier folder"));
      const unsaved = unsavedRows(rejects);
      if (unsaved === 0) continue;
      log.warn(`The dead letters lack ${count(unsaved, "row")} skipped while deadLetter was not set.`, {
        stage: name,
      });
    }
  }
}

/** The lines that workers have stored. */
export function readLetters(lettersUrl: string, letters: Letter[]): AsyncGenerator<Uint8Array> {
  return mapOrdered(letters, READS_IN_FLIGHT, (letter) => readLetter(lettersUrl, letter));
}

/** The rows that were skipped without a letter. */
export function unsavedRows(rejects: Rejects[]): number {
  return sumOf(rejects, (one) => (one.letters.length === 0 ? one.rows : (one.unsaved ?? 0)));
}

async function writeLetters(url: string, letters: Letter[], lettersUrl: string): Promise<void> {
  if (letters.length > 0)
    await storageFor(url).write(url, readLetters(lettersUrl, letters), { durable: true });
  // A driver that failed may have written rows that have passed since.
  else if (await storageFor(url).stat(url)) await storageFor(url).remove([url]);
}

/** For a folder that a run has left, or a run that is given up. The same rows would otherwise be listed twice. */
export async function removeDeadLetters(folders: LetterFolder[], { plan, run }: RunEntry): Promise<void> {
  for (const { stage, folder } of folders)
    await storageFor(folder).remove([letterFile(folder, stage, run, plan.isRedrive)]);
}

/** Removes the temporary files of killed writes. Jobs may share a folder, so those of other runs are left alone. */
export async function removeDeadLetterTemps(folders: LetterFolder[], run: string): Promise<void> {
  const isLeftover = (name: string) => name === "" || name.includes(run);
  // A folder that cannot be reached must not fail a job that has nothing to write there.
  await Promise.allSettled(
    folders.map(async ({ folder }) => storageFor(folder).removeUnfinished(folder, isLeftover)),
  );
}
