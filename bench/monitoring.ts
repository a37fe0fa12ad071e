// What watching costs: the same job with everything off and with everything on, in turn.
// Usage: npx node bench/monitoring.ts [ROUNDS]
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startJob, tempDir } from "../test/support/jobs.ts";

const ROUNDS = Number(process.argv[2] ?? 7);
const CPUS = availableParallelism();
const SCRAPE_MS = 1000;
const TARGET = 0.02;

/** Each keeps every core busy for about 10 s. Small tasks make the most events to record. */
const WORKLOADS = [
  { name: "tasks of 50 ms", splits: 200 * CPUS, hashedMiB: 32 },
  { name: "tasks of 5 ms", splits: 1200 * CPUS, hashedMiB: 3 },
];

const FILES = {
  "hash.js": `
    import { createHash } from "node:crypto";
    const block = Buffer.alloc(2 ** 20);
    export default function (row, { args }) {
      const hash = createHash("md5");
      for (let done = 0; done < args.hashedMiB; done++) hash.update(block);
      return { id: row.id, digest: hash.digest("hex") };
    }`,
  // Loaded into every process of the run. In the driver's, it poses as a terminal and reports the CPU time.
  "probe.cjs": `
    if (process.argv[2] === "run") {
      if (process.argv.includes("--port")) Object.assign(process.stderr, { isTTY: true, columns: 120, rows: 40 });
      process.on("exit", () => {
        const { user, system } = process.cpuUsage();
        require("node:fs").writeSync(2, "\\ndriver-cpu " + (user + system) / 1e6);
      });
    }`,
};

/** Keeps the page open and scrapes, until the job ends. Resolves to the number of scrapes. */
async function watch(url: string): Promise<number> {
  let open = true;
  const page = (await fetch(`${url}events`)).arrayBuffer().finally(() => (open = false));
  let scrapes = 0;
  for (; open; await Promise.race([page, sleep(SCRAPE_MS)])) {
    scrapes += await fetch(`${url}metrics`)
      .then((reply) => reply.text())
      .then(
        () => 1,
        () => 0,
      );
  }
  return scrapes;
}

async function measure({ splits, hashedMiB }: (typeof WORKLOADS)[number], watched: boolean) {
  const dir = tempDir(FILES);
  const began = performance.now();
  const job = startJob({
    stages: [
      { name: "numbers", read: { format: "range", count: splits, splits } },
      { name: "hash", map: { module: "hash.js", with: { hashedMiB } } },
      { name: "save", write: { format: "jsonl", path: "out" }, fuse: false },
    ],
    dir,
    args: ["--cpus", String(CPUS), ...(watched ? ["--port", "0", "--trace", "trace.json"] : [])],
    env: { NODE_OPTIONS: `--require ${JSON.stringify(join(dir, "probe.cjs"))}`, TERM: "xterm" },
  });
  const scrapes = watched && job.waitForLog(/http:\/\/[\d.:]+\//).then(([url]) => watch(url));
  const { code, stderr } = await job.done;
  const seconds = (performance.now() - began) / 1000;
  if (code !== 0 || (await scrapes) === 0)
    throw new Error(`The run failed, or was never scraped:\n${stderr}`);
  return { seconds, driverCpu: Number(/driver-cpu (\S+)/.exec(stderr)![1]) };
}

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;
const percent = (share: number) => `${(100 * share).toFixed(1)}%`;
const spread = (shares: number[]) =>
  `${percent(median(shares))} (${percent(Math.min(...shares))} to ${percent(Math.max(...shares))})`;

for (const workload of WORKLOADS) {
  const pairs: Record<"on" | "off", Awaited<ReturnType<typeof measure>>>[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    // Either may gain from going first.
    const first = await measure(workload, round % 2 === 0);
    const second = await measure(workload, round % 2 === 1);
    pairs.push(round % 2 === 0 ? { on: first, off: second } : { on: second, off: first });
  }
  const lost = pairs.map(({ on, off }) => 1 - off.seconds / on.seconds);
  const cpu = pairs.map(({ on, off }) => (on.driverCpu - off.driverCpu) / (CPUS * off.seconds));
  console.log(
    `${workload.name}: ${median(pairs.map(({ off }) => off.seconds)).toFixed(1)} s unwatched, on ${CPUS} cores`,
  );
  console.log(
    `  throughput lost: ${spread(lost)}; the target of ${percent(TARGET)} is ${median(lost) < TARGET ? "met" : "missed"}`,
  );
  const driverCpu = (side: "on" | "off") => median(pairs.map((pair) => pair[side].driverCpu)).toFixed(2);
  console.log(`  the driver's CPU time: ${driverCpu("off")} s unwatched, ${driverCpu("on")} s watched`);
  console.log(`  the difference, as a share of the machine: ${spread(cpu)}`);
}
