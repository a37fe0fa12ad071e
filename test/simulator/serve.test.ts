import { expect, test } from "vitest";
import { fixedPool, type Model, type Scenario } from "./scenario.ts";
import type { ServeModel } from "./serve/serving.ts";
import { simulate } from "./simulate.ts";

const SOURCE: Model = { inputs: [], splits: 12, rowsOut: () => 10, rowBytes: () => 10, seconds: 0.1 };
const TRAINER = { seconds: 0.05, prefetch: 2 };

function run(above: Model[], serve: Partial<ServeModel>, rest: Partial<Scenario> = {}) {
  const model = { epochs: 3, equal: true, batchSize: 5, consumers: [TRAINER, TRAINER], ...serve };
  const { serving, instances } = simulate({
    seed: 1,
    stages: [...above, { inputs: [above.length - 1], serve: model }],
    pools: [fixedPool({ cpu: 2 })],
    policy: "optimistic",
    bufferLimit: 400,
    partitionSize: 100,
    latency: 0.01,
    faults: [],
    ...rest,
  });
  const attempts = [...serving!.attempts.values()];
  const splits = [0, 1, 2].map((number) => [
    ...new Set(
      attempts.flatMap(({ epoch = 0, split }) => (split && epoch === number ? [split.part as number] : [])),
    ),
  ]);
  const rows = serving!.consumers.map(({ batches }) => batches.map((epoch) => epoch.flat().length));
  return { splits, rows, instances, servers: serving!.servers.length };
}

test("the seed and the epoch decide the order of splits, whichever driver runs", () => {
  const shuffle = { bufferRows: 20, seed: 7 };
  const { splits } = run([SOURCE], { shuffle });
  for (const order of splits) expect(order.toSorted((a, b) => a - b)).toEqual([...Array(12).keys()]);
  expect(new Set(splits.map(String)).size).toBe(3);
  expect(run([SOURCE], { shuffle: { ...shuffle, seed: 8 } }).splits).not.toEqual(splits);

  const crashed = run([SOURCE], { shuffle }, { faults: ["driverCrash", "zombieDriver"], latency: 0.1 });
  expect(crashed.servers).toBeGreaterThan(1);
  expect(crashed.splits).toEqual(splits);
});

test("a limit counts afresh in each epoch, and instances stay loaded", () => {
  const model: Model = { inputs: [1], instances: { min: 1, max: 1 }, setupSeconds: 1 };
  const { rows, instances } = run([SOURCE, { inputs: [0], limit: 31 }, model], {});
  expect(rows).toEqual([0, 1].map(() => [15, 15, 15]));
  expect(instances).toEqual([0, 0, 1, 1]);
});

test("when every consumer stops, the stages above stop too", () => {
  const { rows, splits } = run([{ ...SOURCE, splits: 1000 }], { consumers: [{ ...TRAINER, stopAfter: 3 }] });
  expect(rows).toEqual([[15, 0, 0]]);
  expect(splits.flat().length).toBeLessThan(20);
});

test("a rank that starts after servers have been lost gets its whole share", () => {
  const consumers = [TRAINER, { ...TRAINER, startSeconds: 20 }];
  const { rows, servers } = run([SOURCE], { consumers }, { faults: ["executorLost"], bufferLimit: 10_000 });
  expect(servers).toBeGreaterThan(1);
  expect(rows).toEqual([0, 1].map(() => [60, 60, 60]));
});

test("a server that can never gather its rows beside the stage above it fails the job", () => {
  const resources = { memory: 3 };
  const shuffle = { bufferRows: 1000, seed: 0 };
  const stages: Model[] = [
    { ...SOURCE, resources },
    { inputs: [0], resources, serve: { epochs: 1, equal: false, shuffle, consumers: [TRAINER] } },
  ];
  expect(() => run([], {}, { stages, pools: [fixedPool({ cpu: 2, memory: 4 })] })).toThrow(
    /Stalled: Stage "s1" gave way to another stage 10 times/,
  );
});
