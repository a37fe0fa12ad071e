import { describe, expect, test } from "vitest";
import { FAULTS, randomScenario } from "./random-scenario.ts";
import type { Fault } from "./scenario.ts";
import { simulate } from "./simulate.ts";

/** `SEED=123` repeats one seed, and `SEEDS=100` runs a hundred times as many. */
function faultsInjected(first: number, count: number, faults: Fault[]): number {
  const { SEED, SEEDS = 1 } = process.env;
  const seeds = SEED ? [Number(SEED)] : Array.from({ length: count * Number(SEEDS) }, (_, at) => first + at);
  return seeds.reduce((total, seed) => total + simulate(randomScenario(seed, faults)).faults, 0);
}

describe("random pipelines keep every invariant and deliver each row once", { timeout: 0 }, () => {
  test("without faults", () => expect(faultsInjected(0, 1000, [])).toBe(0));

  test.each(FAULTS)("despite %s", (fault) => {
    expect(faultsInjected(10_000 * (1 + FAULTS.indexOf(fault)), 150, [fault])).toBeGreaterThan(0);
  });

  test("despite all faults together", () => expect(faultsInjected(100_000, 1000, FAULTS)).toBeGreaterThan(0));
});

test("a seed gives the same run each time", () => {
  const [first, second] = [1, 2].map(() => simulate(randomScenario(5, FAULTS)));
  expect([first.events, first.seconds, first.attemptRows]).toEqual([
    second.events,
    second.seconds,
    second.attemptRows,
  ]);
});
