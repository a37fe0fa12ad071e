import { describe, expect, test } from "vitest";
import { FAULTS, randomScenario } from "./random-scenario.ts";
import type { Fault } from "./scenario.ts";
import { randomServeScenario, SERVE_FAULTS } from "./serve/random-scenario.ts";
import { simulate } from "./simulate.ts";

/** `SEED=123` repeats one seed, and `SEEDS=100` runs a hundred times as many. */
function faultsInjected(first: number, count: number, faults: Fault[], scenarioOf = randomScenario): number {
  const { SEED, SEEDS = 1 } = process.env;
  const seeds = SEED ? [Number(SEED)] : Array.from({ length: count * Number(SEEDS) }, (_, at) => first + at);
  return seeds.reduce((total, seed) => total + simulate(scenarioOf(seed, faults)).faults, 0);
}

describe("random pipelines keep every invariant and deliver each row once", { timeout: 0 }, () => {
  test("without faults", () => expect(faultsInjected(0, 1000, [])).toBe(0));

  test.each(FAULTS)("despite %s", (fault) => {
    expect(faultsInjected(10_000 * (1 + FAULTS.indexOf(fault)), 150, [fault])).toBeGreaterThan(0);
  });

  test("despite all faults together", () => expect(faultsInjected(100_000, 1000, FAULTS)).toBeGreaterThan(0));
});

describe("random pipelines that serve give their consumers", { timeout: 0 }, () => {
  test("each row once in each epoch, without faults", () => {
    expect(faultsInjected(200_000, 150, [], randomServeScenario)).toBe(0);
  });

  test("each row once in each epoch, despite lost hubs, drivers and connections", () => {
    expect(faultsInjected(300_000, 400, SERVE_FAULTS, randomServeScenario)).toBeGreaterThan(0);
  });

  test("each row at least once, when consumers restart too", () => {
    const faults: Fault[] = [...SERVE_FAULTS, "consumerRestarted"];
    expect(faultsInjected(400_000, 150, faults, randomServeScenario)).toBeGreaterThan(0);
  });
});

test("a seed gives the same run each time", () => {
  const [first, second] = [1, 2].map(() => simulate(randomScenario(5, FAULTS)));
  expect([first.events, first.seconds, first.attemptRows]).toEqual([
    second.events,
    second.seconds,
    second.attemptRows,
  ]);
});
