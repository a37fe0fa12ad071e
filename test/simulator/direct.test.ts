import { expect, test } from "vitest";
import { applyRecord, createLedger, createState, step, takeSnapshot } from "../../runtime/scheduler/index.ts";
import { fixedPool, planOf, resources, type Scenario } from "./scenario.ts";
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
  expect(takeSnapshot(result.state, 0).executors.filter(({ pool }) => pool === "cpu")).toEqual([]);
  expect(result.reads.storage).toBeGreaterThan(0);
  expect(result.replays).toBe(0);
});

test("a new driver finds the partitions that executors have kept", () => {
  const result = simulate(bulk({ faults: ["driverCrash"], policy: "staged" }));
  expect(result.faults).toBeGreaterThan(3);
  expect(result.replays).toBe(0);
});

/** A new driver whose journal has one partition, and an executor that comes back with a copy of that digest. */
function rejoin(digest: string) {
  const scenario = bulk();
  const ledger = createLedger(planOf(scenario));
  const ref = { location: "first", rows: 1, bytes: 10, digest: "same", rowsDigest: "rows" };
  applyRecord(ledger, { kind: "listed", stage: 0, splits: [{ files: [] }], last: true });
  applyRecord(ledger, { kind: "created", stage: 0, inputs: [] });
  applyRecord(ledger, { kind: "published", task: 0, ref });
  applyRecord(ledger, { kind: "ended", task: 0, state: "finished", steps: [], files: [] });
  const settings = { generation: 2, executorWaitSeconds: 600, rejoinSeconds: 8, locate: () => "" };
  const state = createState({ ledger, pools: scenario.pools, isStored: () => false, ...settings });
  const feed = (event: Parameters<typeof step>[1], now: number) =>
    step(state, event, now).flatMap((command) => (command.kind === "send" ? command.message : []));
  const partitions = [{ task: 0, index: 0, ref: { ...ref, location: "rebuilt", digest } }];
  const hello = { name: "pod", pool: "local", slots: resources(), instances: [] };
  return {
    feed,
    sent: feed({ kind: "executorJoined", ...hello, inventory: { address: "a:1", partitions } }, 1),
  };
}

test("a copy is known by its content, also one that was rebuilt", () => {
  expect(rejoin("same").sent).toMatchObject([
    { kind: "start", attempt: { stage: 1, inputs: [{ location: "rebuilt", objectStore: "a:1" }] } },
  ]);
});

test("another copy under the same task number is freed, and the right one is rebuilt after the wait", () => {
  const { feed, sent } = rejoin("other");
  expect(sent).toEqual([{ kind: "release", locations: ["rebuilt"] }]);
  expect(feed({ kind: "tick" }, 7)).toEqual([]);
  expect(feed({ kind: "tick" }, 8)).toMatchObject([{ kind: "start", attempt: { stage: 0, rebuild: [0] } }]);
});
