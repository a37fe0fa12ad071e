import { sourceOf } from "../../connectors/read.ts";
import { type LogicalGraph, stepOfKind, upstreamOf } from "../../plan/logical/graph.ts";
import { redoScope } from "../../plan/versions/redo.ts";
import type { CacheChoice } from "../../protocol/plan.ts";
import type { Ledger } from "../../scheduler/index.ts";
import { lazy } from "../../support/async.ts";
import type { DriverOptions } from "../api.ts";
import { type Entry, hasSucceeded, ledgerOf, runOf } from "../journal/entries.ts";
import { compareWithRun, hasResults } from "../journal/compare.ts";
import type { History } from "../journal/read.ts";
import { fillInto } from "./reader.ts";

/** What an unfinished run has decided about its caches. */
export interface Unfinished {
  /** Without the caches that `redo` starts again. */
  choices: Map<string, CacheChoice>;
  willBeRefused: boolean;
  hasResults(): Promise<boolean>;
  /** Whether it has written rows to the folder of a cache that it fills. */
  hasFilled(folder: string): Promise<boolean>;
  /** Whether `redo` gives up a cache that no longer suits the job, since it may hold rows of inputs that have changed. */
  givesUp(cache: string): Promise<boolean>;
}

export function unfinishedCaches(
  entries: History<Entry>,
  graph: LogicalGraph,
  { versions, onChange = "refuse" }: Pick<DriverOptions, "versions" | "onChange">,
): Unfinished | undefined {
  const head = hasSucceeded(entries) ? undefined : runOf(entries);
  if (!head) return undefined;
  const steps = graph.flatMap((node) => node.steps);
  const { changes, outdated } = compareWithRun(head, versions, steps);
  const { restarted, replayed } = redoScope(graph, onChange === "redo" ? outdated : new Set());
  const choices = Object.entries(head.plan.caches ?? {})
    .filter(([name]) => !restarted.has(name))
    .map(([name, choice]) => [name, replayed.has(name) ? { ...choice, fillFirst: true } : choice] as const);
  const ledger = lazy(() => ledgerOf(head.plan, entries));
  return {
    choices: new Map(choices),
    willBeRefused: onChange === "refuse" && changes.length > 0,
    hasResults: async () => hasResults(await ledger()),
    hasFilled: async (folder) =>
      (await ledger()).stages[fillInto(head.plan, folder).id]!.files.some(({ rows }) => rows > 0),
    async givesUp(cache) {
      if (onChange !== "redo") return false;
      for (const { name } of upstreamOf(graph, [cache]).filter((node) => stepOfKind(node, "read")))
        if ((await hasInputChanged(await ledger(), name)) ?? outdated.size > 0) return true;
      return false;
    },
  };
}

/** New files are no change. There is no answer if the run has not listed the source, as above a full cache. */
async function hasInputChanged({ plan, stages }: Ledger, source: string): Promise<boolean | undefined> {
  for (const { id, steps } of plan.stages) {
    const [step] = steps;
    if (step?.kind !== "read" || step.name !== source) continue;
    const found = await sourceOf(step.read).changes?.(step, stages[id]!.splits, stages[id]!.listed);
    return found !== undefined && found.differences.length > 0;
  }
  return undefined;
}
