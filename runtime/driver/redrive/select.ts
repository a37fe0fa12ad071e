// Decides, for each line of each dead-letter file, whether a redrive feeds it to a stage or leaves it.
import { flawOfLetter, versionFlaw } from "../../connectors/letters/flaws.ts";
import { type DeadLetter, letterLines } from "../../connectors/letters/letter.ts";
import { LetterSplits } from "../../connectors/letters/ranges.ts";
import type { LogicalGraph } from "../../plan/logical/graph.ts";
import { bypassedCache, type Letters } from "../../plan/logical/letters.ts";
import { sinksBelow } from "../../plan/passes/redrive.ts";
import type { Step } from "../../protocol/plan.ts";
import type { ObjectInfo } from "../../storage/storage.ts";
import { getOrInsert } from "../../support/iterables.ts";
import { runOfFile } from "../commit/dead-letters.ts";
import { type LetterHistory, letterHistory } from "../commit/letter-standing.ts";
import { describeStay, type Stay, type StayReason } from "./reasons.ts";

export interface SelectOptions {
  graph: LogicalGraph;
  isOwnJob: (name: string) => boolean;
  /** The present name of each stage that was renamed. */
  renamed: ReadonlyMap<string, string>;
  /** The run in the job's journal, unless it has succeeded. A custom sink cannot tell. */
  unfinishedRun?: string;
}

/** The letters that stay for one reason. */
export interface Staying {
  reason: StayReason;
  rows: number;
  /** Completes "3 rows …". */
  message: string;
  /** The first file that has one. */
  file: string;
}

export interface Selection {
  letters: Letters;
  staying: Staying[];
}

/** The way from a stage to the sinks. */
interface Route {
  step: Step;
  deterministic: boolean;
  sinks: { path: string; history: LetterHistory }[];
  obstacle?: Stay;
}

export async function selectLetters(files: ObjectInfo[], options: SelectOptions): Promise<Selection> {
  const routes = new Map<string, Promise<Route | undefined>>();
  const fed = new Map<string, LetterSplits>();
  const staying = new Map<string, Staying>();
  for (const file of files) {
    const run = runOfFile(file.url)!;
    for await (const { range, letter } of letterLines(file)) {
      const stage = letter && (options.renamed.get(letter.stage) ?? letter.stage);
      const route = letter && (await getOrInsert(routes, stage!, () => routeOf(options.graph, stage!)));
      const stay = await whyStays(letter, letter?.run ?? run, route, options);
      if (stay) {
        const message = describeStay(stay);
        getOrInsert(staying, message, () => ({ reason: stay.reason, rows: 0, message, file: file.url }))
          .rows++;
      } else getOrInsert(fed, stage!, () => new LetterSplits()).add(file, range, run);
    }
  }
  const letters = Object.fromEntries([...fed].map(([stage, { splits }]) => [stage, splits]));
  return { letters, staying: [...staying.values()] };
}

async function whyStays(
  letter: DeadLetter | undefined,
  run: string,
  route: Route | undefined,
  { isOwnJob, unfinishedRun }: SelectOptions,
): Promise<Stay | undefined> {
  if (!letter || !/^[\w-]+$/.test(run)) return { reason: "Damaged" };
  const version = versionFlaw(letter);
  if (version) return { reason: version };
  if (letter.job !== undefined && !isOwnJob(letter.job)) return { reason: "OtherJob", subject: letter.job };
  if (!route) return { reason: "UnknownStage", subject: letter.stage };
  if (run === unfinishedRun) return { reason: "RunUnfinished" };
  if (route.obstacle) return route.obstacle;
  for (const { path, history } of route.sinks) {
    const standing = await history(run, letter.source);
    if (standing === "unfinished") return { reason: "RunUnfinished" };
    if (standing === "replaced") return { reason: "OutputReplaced", subject: path };
    if (standing === "unknown") return { reason: "PartlyReplaced", subject: path };
  }
  const flaw = flawOfLetter(letter, route.step, route.deterministic);
  return flaw && { reason: flaw };
}

async function routeOf(graph: LogicalGraph, stage: string): Promise<Route | undefined> {
  const node = graph.find(({ name }) => name === stage);
  const step = node?.steps[0];
  if (!step || !(step.kind === "read" || "fn" in step)) return undefined;
  const writes = sinksBelow(graph, stage);
  const sinks: Route["sinks"] = [];
  for (const sink of writes) {
    const history = await letterHistory(sink);
    if (history) sinks.push({ path: sink.write.path!, history });
  }
  const route = { step, deterministic: node.deterministic, sinks };
  if (writes.length === 0) return { ...route, obstacle: { reason: "NoSink", subject: stage } };
  const cache = bypassedCache(
    graph,
    stage,
    writes.map(({ name }) => name),
  );
  return cache === undefined ? route : { ...route, obstacle: { reason: "CacheBypassed", subject: cache } };
}
