import type { Plan } from "../../plan/plan.ts";
import { applyRecord } from "../../scheduler/apply-record.ts";
import { createLedger, type Ledger, type LedgerRecord } from "../../scheduler/ledger.ts";
import { joinUrl } from "../../storage/url.ts";

/** A journal's first entry. */
export interface RunEntry {
  kind: "run";
  run: string;
  job: string;
  plan: Plan;
  /** A hash of each file of the code, by path. */
  code: Record<string, string>;
}

/** `succeeded` comes last, once the sinks are committed. */
export type Entry = RunEntry | LedgerRecord | { kind: "succeeded" };

export function journalUrl(stateUrl: string): string {
  return joinUrl(stateUrl, "journal");
}

export function partitionsUrl(stateUrl: string): string {
  return joinUrl(stateUrl, "partitions");
}

export function runOf([first]: Entry[]): RunEntry | undefined {
  return first?.kind === "run" ? first : undefined;
}

export function hasSucceeded(entries: Entry[]): boolean {
  return entries.at(-1)?.kind === "succeeded";
}

/** `plan` must have the stages that the entries were written for. */
export function ledgerOf(plan: Plan, entries: Entry[]): Ledger {
  const ledger = createLedger(plan);
  for (const entry of entries)
    if (entry.kind !== "run" && entry.kind !== "succeeded") applyRecord(ledger, entry);
  return ledger;
}
