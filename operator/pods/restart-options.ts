import type { DriverOptions } from "../../runtime/driver/api.ts";
import { peekJournal } from "../../runtime/driver/journal/entries.ts";
import { hasReason } from "../../runtime/storage/errors.ts";
import type { JobResource } from "../api/resources.ts";
import { restartCount, retryCommand, type RetryOptions } from "../objects/restart.ts";

type RestartOptions = Pick<
  DriverOptions,
  "restart" | "whenFinished" | "fresh" | "onChange" | "hadJournal" | "commandFor"
>;

/** How a driver treats the journal. `succeededIn` is the restart in which the journal's run succeeded, if it has. */
export function restartOptions(job: JobResource, asked: RetryOptions, succeededIn?: number): RestartOptions {
  const { lineage, restart } = job.status ?? {};
  const count = restartCount(job);
  // The operator clears `lineage` at a restart, so it is there once a driver has acted on the retry's options.
  const once = lineage || succeededIn === count ? {} : asked;
  // A run that succeeded as its job failed or was retried is only reported: nobody has asked for its rows twice.
  const wasReported = succeededIn !== undefined && succeededIn <= (restart?.lastSuccess ?? -1);
  return {
    restart: count,
    whenFinished: wasReported ? "runAgain" : "report",
    fresh: once.fresh,
    onChange: once.onChange ?? job.spec.onChange,
    hadJournal: lineage !== undefined || restart?.hadJournal,
    commandFor: (choice) => `${retryCommand(job)} --on-change ${choice}`,
  };
}

export async function restartOfSuccess(stateUrl: string): Promise<number | undefined> {
  try {
    const { last } = await peekJournal(stateUrl);
    return last?.kind === "succeeded" ? (last.restart ?? 0) : undefined;
  } catch (error) {
    // The driver reports it, unless it is to start afresh.
    if (hasReason(error, "JournalDamaged")) return undefined;
    throw error;
  }
}
