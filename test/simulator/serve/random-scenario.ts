import { between, hash, pick, type Random, seeded } from "../clock.ts";
import { FAULTS, randomScenario } from "../random-scenario.ts";
import type { Fault, Model, Scenario } from "../scenario.ts";
import type { ServeModel } from "./serving.ts";

/** The faults despite which consumers get each row once. */
export const SERVE_FAULTS: Fault[] = [...FAULTS, "consumerDisconnected"];

/** A random scenario in which `serve` takes the place of the last sink, or of all. */
export function randomServeScenario(seed: number, faults: Fault[] = []): Scenario {
  const scenario = randomScenario(seed, faults);
  const random = seeded(hash(seed, 1));
  const all = scenario.stages;
  const sinks = all.filter((_, id) => !all.some(({ inputs }) => inputs.includes(id)));
  const replaced = random() < 0.5 ? sinks : sinks.slice(-1);
  const stages = all.filter((one) => !replaced.includes(one));
  let inputs = replaced.flatMap((one) => one.inputs);

  const repeated = above(stages, inputs);
  const feedsWrite = sinks.some(
    (one) => !replaced.includes(one) && !above(stages, one.inputs).isDisjointFrom(repeated),
  );
  if (stages.every(({ limit }) => limit === undefined) && random() < 0.2)
    inputs = [stages.push({ inputs, limit: pick(random, [0, 1, 10, 40]) }) - 1];
  const serve = randomServe(random, feedsWrite ? 1 : pick(random, [1, 2, 3]));
  return { ...scenario, stages: [...stages, { inputs, serve }] };
}

function above(stages: Model[], inputs: number[]): Set<number> {
  const found = new Set(inputs);
  for (const id of found) for (const input of stages[id]!.inputs) found.add(input);
  return found;
}

function randomServe(random: Random, epochs: number): ServeModel {
  const stopChance = pick(random, [0, 0, 0, 0.5, 1]);
  return {
    epochs,
    equal: random() < 0.5,
    batchSize: pick(random, [undefined, 3, 8, 32]),
    shuffle:
      random() < 0.5
        ? { bufferRows: pick(random, [4, 30, 10_000]), seed: between(random, 0, 99) }
        : undefined,
    consumers: Array.from({ length: between(random, 1, 3) }, () => ({
      seconds: pick(random, [0.001, 0.05, 0.3]),
      prefetch: pick(random, [0, 2]),
      startSeconds: pick(random, [0, 0, 3]),
      stopAfter: random() < stopChance ? between(random, 0, 8) : undefined,
    })),
  };
}
