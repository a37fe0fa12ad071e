// What losing one executor of four costs beyond its capacity: node bench/recovery/executor-loss.ts
import { setTimeout as sleep } from "node:timers/promises";
import { type Experiment, measure, sleeper } from "../paper/harness.ts";

const job: Experiment = {
  executors: 4,
  slots: { cpu: 2 },
  stages: [
    { name: "ids", read: { format: "range", count: 1600, splits: 400 } },
    { name: "first", map: sleeper("wait", { seconds: 0.1 }) },
    { name: "second", map: sleeper("wait", { seconds: 0.1 }), fuse: false },
  ],
};

const clean = await measure(job);
let killedAt = 0;
const faulty = await measure({
  ...job,
  async meanwhile(_, [victim]) {
    await sleep(500 * clean.seconds);
    // Stopping it first keeps it from being replaced.
    void victim!.stop(60_000);
    process.kill(victim!.pid!, "SIGKILL");
    killedAt = Date.now();
  },
});
const before = (killedAt - faulty.startedAt) / 1000;
const ideal = before + ((clean.seconds - before) * 4) / 3;
console.log(
  `clean ${clean.seconds.toFixed(1)} s; one executor killed at ${before.toFixed(1)} s: ${faulty.seconds.toFixed(1)} s`,
);
console.log(
  `its capacity accounts for ${ideal.toFixed(1)} s; recovery cost ${(100 * (faulty.seconds / ideal - 1)).toFixed(1)}% more`,
);
