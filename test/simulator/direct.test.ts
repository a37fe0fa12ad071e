import { expect, test } from "vitest";
import { fixedPool, resources, type Scenario } from "./scenario.ts";
import { simulate } from "./simulate.ts";

function bulk(some: Partial<Scenario> = {}): Scenario {
  return {
    seed: 1,
    stages: [
      { inputs: [], splits: 100, rowsOut: () => 8, rowBytes: () => 2 ** 20, seconds: 0.3 },
      { inputs: [0], seconds: 0.1 },
    ],
    pools: [fixedPool({ cpu: 2 }, 4)],
    policy: "optimistic",
    bufferLimit: 2 ** 30,
    partitionSize: 4 * 2 ** 20,
    latency: 0.002,
    faults: [],
    transport: "direct",
    ...some,
  };
}

test("consumers run where their input is, and no later for that", () => {
  const direct = simulate(bulk());
  // By chance alone, a quarter of the reads would be local.
  expect(direct.reads.local / (direct.reads.local + direct.reads.remote)).toBeGreaterThan(0.8);
  expect(direct.reads.storage).toBe(0);
  expect(direct.seconds).toBeLessThan(1.03 * simulate(bulk({ transport: "s3" })).seconds);
});

test("what does not fit an executor's memory goes through storage", () => {
  const { reads } = simulate(bulk({ memoryLimit: 4 * 2 ** 20 }));
  expect(Math.min(reads.local, reads.storage)).toBeGreaterThan(0);
});

function twoPools(some: Partial<Scenario>): Scenario {
  const [source] = bulk().stages;
  return bulk({
    stages: [
      { ...source!, splits: 10, resources: { custom: { disk: 1 } } },
      { inputs: [0], seconds: 0.2, resources: { gpu: 1 } },
    ],
    pools: [
      { name: "cpu", slots: resources({ cpu: 2, custom: { disk: 2 } }), min: 0, max: 2 },
      { name: "gpu", slots: resources({ cpu: 1, gpu: 1 }), min: 1, max: 1 },
    ],
    ...some,
  });
}

test("a pool that has finished spills before it goes, so nothing is rebuilt", () => {
  const result = simulate(twoPools({}));
  expect(result.state.pools.get("cpu")!.executors.size).toBe(0);
  expect(result.reads.storage).toBeGreaterThan(0);
  expect(result.replays).toBe(0);
});

test("a new driver finds the partitions that executors have kept", () => {
  const result = simulate(bulk({ faults: ["driverCrash"], policy: "staged" }));
  expect(result.faults).toBeGreaterThan(3);
  expect(result.replays).toBe(0);
});
