import { createHash } from "node:crypto";
import type { CacheChoice, Step } from "../../protocol/plan.ts";
import type { StageSpec } from "../../spec/schema/job.ts";
import { inputsOf } from "../../spec/schema/stage.ts";
import { joinUrl } from "../../storage/url.ts";
import { logicalStages } from "../logical/build.ts";

/** A stage whose inputs are spelt out, so that it can be moved. */
type Linked = StageSpec & { inputs: string[] };

/** By the name of the `cache` stage. */
export type CacheChoices = Record<string, CacheChoice>;

/** The name of the step that writes a cache. */
export function fillName(cache: string): string {
  return `${cache}:fill`;
}

/**
 * Turns each `cache` into plain stages: a read of its folder and, unless that is complete, a write before it.
 * A cache with no choice is planned as empty, which is the most that the job can need.
 */
export function expandCaches(stages: StageSpec[], choices: CacheChoices = {}): StageSpec[] {
  if (!stages.some(({ cache }) => cache)) return stages;
  const given = link(stages);
  const choiceOf = ({ name, cache }: Linked): CacheChoice =>
    Object.hasOwn(choices, name) ? choices[name]! : { folder: joinUrl(cache!.path, "v1-…"), complete: false };
  const ends = given.filter(({ name }) => !given.some(({ inputs }) => inputs.includes(name)));
  const cut = given.map((stage) =>
    stage.cache && choiceOf(stage).complete ? { ...stage, inputs: [] } : stage,
  );
  const needed = neededFor(cut, new Set(ends.map(({ name }) => name)));
  return needed.reduce(
    (all, stage) => (stage.cache ? expand(all, stage.name, choiceOf(stage)) : all),
    needed,
  );
}

function link(stages: StageSpec[]): Linked[] {
  return stages.map((stage, index) => ({ ...stage, inputs: inputsOf(stages, index) }));
}

function expand(stages: Linked[], name: string, { folder, complete }: CacheChoice): Linked[] {
  const { cache: _, inputs, ...options } = stages.find((stage) => stage.name === name)!;
  const read: Linked = { ...options, inputs: [], read: { format: "arrow", path: folder } };
  const write = { format: "arrow", path: folder, mode: "overwrite" } as const;
  const parts = complete ? [read] : [{ ...options, name: fillName(name), inputs, write }, read];
  // A read that the rows bypass stays, with nothing to read: it stands for the cache in the status.
  const streams = !complete && canBypass(stages, name, inputs);
  return stages.flatMap((stage) => {
    if (stage.name === name) return parts;
    if (!streams) return [stage];
    return [{ ...stage, inputs: stage.inputs.flatMap((input) => (input === name ? inputs : [input])) }];
  });
}

/** Whether rows can go on while they are cached. Epochs repeat their source, which must be the cache. */
function canBypass(stages: Linked[], name: string, inputs: string[]): boolean {
  const below = new Set([name]);
  for (const stage of stages) {
    if (!stage.inputs.some((input) => below.has(input))) continue;
    const wouldTakeTwice = stage.inputs.includes(name) && inputs.some((one) => stage.inputs.includes(one));
    if (wouldTakeTwice || (stage.serve?.epochs ?? 1) > 1) return false;
    below.add(stage.name);
  }
  return true;
}

/** The stages in `wanted`, and all that they take rows from. */
function neededFor(stages: Linked[], wanted: Set<string>): Linked[] {
  for (const { name, inputs } of stages.toReversed()) {
    if (wanted.has(name)) for (const input of inputs) wanted.add(input);
  }
  return stages.filter(({ name }) => wanted.has(name));
}

/** False for a cache that only feeds complete ones. */
export function isCacheUsed(stages: StageSpec[], choices: CacheChoices, name: string): boolean {
  return expandCaches(stages, choices).some((stage) => stage.name === name);
}

/**
 * A digest of all that decides a cache's rows. `versionOf` stands for a step's code and inputs. Names, resources
 * and retries are left out: another job that makes the same rows shares the cache.
 */
export async function cacheKey(
  stages: StageSpec[],
  name: string,
  baseDir: string,
  versionOf: (step: Step, stage: StageSpec) => Promise<unknown>,
): Promise<string> {
  // A cache changes no row, so it has the key of its input.
  const keys = new Map<string, string>();
  for (const stage of neededFor(link(stages), new Set([name]))) {
    const inputs = stage.inputs.map((input) => keys.get(input)!).sort();
    if (stage.cache) {
      keys.set(stage.name, inputs.length === 1 ? inputs[0]! : digest(inputs));
      continue;
    }
    const { step } = logicalStages([stage], baseDir, new Set())[0]!;
    const running = { name: "", concurrency: 0, retries: 0, timeoutSeconds: 0, skip: Boolean(step.skip) };
    keys.set(stage.name, digest([{ ...step, ...running }, await versionOf(step, stage), inputs]));
  }
  return keys.get(name)!;
}

/** The same for mappings whose keys come in another order, as they do from the API server. */
function digest(value: unknown): string {
  const sorted = (_key: string, one: unknown) =>
    typeof one === "object" && one !== null && !Array.isArray(one)
      ? Object.fromEntries(Object.entries(one).sort(([a], [b]) => (a < b ? -1 : 1)))
      : one;
  return createHash("sha256").update(JSON.stringify(value, sorted)).digest("hex").slice(0, 32);
}
