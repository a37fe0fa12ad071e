import type { LogicalGraph } from "../../plan/logical/graph.ts";
import { redoScope } from "../../plan/versions/redo.ts";
import type { CacheChoice } from "../../protocol/plan.ts";
import { lazy } from "../../support/async.ts";
import type { DriverOptions } from "../api.ts";
import { type Entry, hasSucceeded, ledgerOf, runOf } from "../journal/entries.ts";
import { compareWithRun, hasResults } from "../journal/compare.ts";
import type { History } from "../journal/read.ts";

/** What an unfinished run has decided about its caches. */
export interface Unfinished {
  /** Without the caches that `redo` starts again. */
  choices: Map<string, CacheChoice>;
  willBeRefused: boolean;
  hasResults(): Promise<boolean>;
}

export function unfinishedCaches(
  entries: History<Entry>,
  graph: LogicalGraph,
  { versions, onChange = "refuse" }: Pick<DriverOptions, "versions" | "onChange">,
): Unfinished {
  const head = hasSucceeded(entries) ? undefined : runOf(entries);
  if (!head) return { choices: new Map(), willBeRefused: false, hasResults: async () => false };
  const steps = graph.flatMap((node) => node.steps);
  const { changes, outdated } = compareWithRun(head, versions, steps);
  const { restarted, replayed } = redoScope(graph, onChange === "redo" ? outdated : new Set());
  const choices = Object.entries(head.plan.caches ?? {})
    .filter(([name]) => !restarted.has(name))
    .map(([name, choice]) => [name, replayed.has(name) ? { ...choice, fillFirst: true } : choice] as const);
  return {
    choices: new Map(choices),
    willBeRefused: onChange === "refuse" && changes.length > 0,
    hasResults: lazy(async () => hasResults(await ledgerOf(head.plan, entries))),
  };
}
