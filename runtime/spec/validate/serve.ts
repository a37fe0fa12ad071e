import type { DraftStage } from "./draft.ts";
import { type Finding, quote } from "./errors.ts";

/** Checks the place of `serve` in a pipeline whose connections are sound. */
export function serveFindings(stages: DraftStage[]): Finding[] {
  const [first, ...others] = [...stages.keys()].filter((index) => stages[index]!.serve);
  if (first === undefined) return [];
  const twice = "is the job's second serve, and a job has one endpoint. Move it to a job of its own.";
  if (others.length > 0) return others.map((index) => ({ path: [index, "serve"], message: twice }));
  if ((stages[first]!.serve!.epochs ?? 1) === 1) return [];
  const repeated = above(stages, first);
  const writer = stages.find(
    ({ write, cache }, index) =>
      (write ?? cache) && [...above(stages, index)].some((one) => repeated.has(one)),
  );
  if (!writer) return [];
  const message =
    `repeats stages that also feed ${quote(writer.name ?? "")}, which would write their rows in every epoch. ` +
    "Write in a job of its own, or give the write its own read.";
  return [{ path: [first, "serve", "epochs"], message }];
}

/** The indexes of all that feed a stage. Rows come from a cache as from a read, so the search ends there. */
function above(stages: DraftStage[], index: number): Set<number> {
  const found = new Set([index]);
  for (const at of found) {
    const { read, inputs, cache } = stages[at]!;
    if (read || (cache && at !== index)) continue;
    for (const input of inputs?.map((one) => stages.findIndex(({ name }) => name === one)) ?? [at - 1])
      found.add(input);
  }
  found.delete(index);
  return found;
}
