import { applyRecord, type Ledger, planRewind } from "../../scheduler/index.ts";
import { InvalidJobError } from "../../support/errors.ts";
import { count } from "../../support/units.ts";
import type { DriverOptions } from "../api.ts";
import type { Entry } from "../journal/entries.ts";
import type { Journal } from "../journal/journal.ts";

/** Takes back what a resumed run cannot build on, and says how much that was. `everything` is left to the caller. */
export async function rewind(
  { job, log }: DriverOptions,
  journal: Journal<Entry>,
  ledger: Ledger,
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
