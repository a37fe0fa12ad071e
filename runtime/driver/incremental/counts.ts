import type { InputCounts } from "../../protocol/journal.ts";
import type { Ledger } from "../../scheduler/index.ts";
import { sumOf } from "../../support/iterables.ts";

const KINDS = ["new", "changed", "removed", "unchanged"] as const;

/** The totals of the sources that feed incremental sinks and have been listed, if there are any. */
export function inputCounts({ stages }: Ledger): InputCounts | undefined {
  const all = stages.flatMap(({ delta }) => delta?.counts ?? []);
  if (all.length === 0) return undefined;
  const total = (kind: keyof InputCounts) => sumOf(all, (counts) => counts[kind]);
  return {
    new: total("new"),
    changed: total("changed"),
    removed: total("removed"),
    unchanged: total("unchanged"),
  };
}

export function describeCounts(counts: InputCounts): string {
  return `Inputs: ${KINDS.map((kind) => `${counts[kind].toLocaleString("en-US")} ${kind}`).join(", ")}.`;
}
