// The scheduler alone, on 1,000 simulated executors: node --expose-gc bench/paper/scale.ts
import { resources } from "../../test/simulator/scenario.ts";
import { simulate } from "../../test/simulator/simulate.ts";

const MARKS = [100_000, 300_000, 1_000_000];
const MiB = 2 ** 20;
const rowBytes = () => 16 * MiB;
let before = { events: 0, schedulerMs: 0 };

// Each row fills a partition. There are more than the last mark, so that every mark falls in the steady state.
simulate(
  {
    seed: 1,
    policy: "optimistic",
    bufferLimit: 20_000 * 16 * MiB,
    partitionSize: 16 * MiB,
    latency: 0.005,
    faults: [],
    pools: [
      { name: "cpu", slots: resources({ cpu: 4 }), min: 800, max: 800 },
      { name: "gpu", slots: resources({ cpu: 1, gpu: 1 }), min: 200, max: 200 },
    ],
    stages: [
      { inputs: [], splits: 56_000, rowsOut: () => 10, rowBytes, secondsPerOutput: 1 },
      { inputs: [0], seconds: 1, rowBytes },
      { inputs: [1], seconds: 0.1, resources: { gpu: 1 } },
    ],
  },
  {
    checks: false,
    observe({ job: { ledger } }, { partitions, events, schedulerMs }) {
      if (!(partitions >= MARKS[0]!)) return;
      MARKS.shift();
      gc!();
      const rate = Math.round((1000 * (events - before.events)) / (schedulerMs - before.schedulerMs));
      const heap = Math.round(process.memoryUsage().heapUsed / MiB);
      console.log(
        `${partitions} partitions: ${rate} events/s, ${heap} MiB of heap, ${ledger.tasks.size} live tasks`,
      );
      before = { events, schedulerMs };
    },
  },
);
