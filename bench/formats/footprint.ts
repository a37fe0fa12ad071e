// Runs jobs, and prints the peak memory of all their processes beside what `headrace explain` estimates.
// Usage: node bench/formats/footprint.ts [JOB...]   (Linux only; it writes about 2 GB)
import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import sharp from "sharp";
import type { JobSpecInput } from "../../runtime/spec/schema/job.ts";
import { MiB } from "../../runtime/support/units.ts";
import { PYTHON, runCli, startJob, tempDir } from "../../test/support/jobs.ts";

type Stages = JobSpecInput["stages"];

const data = tempDir();
const FILES = {
  "same.ts": "export default (batch: unknown) => batch;",
  "same.py": "def same(batch):\n    return batch\n",
  "bulk.ts": "export default ({ id }: { id: number }) => ({ id, bytes: new Uint8Array(1e6).fill(id) });",
  "small.ts": "export default ({ id }: { id: number }) => ({ id });",
};
const SMALL_CAP = { bufferLimit: "32Mi" };
const save = (format: "parquet" | "jsonl") => ({ name: "save", write: { format, path: "out" } });
const ids = (count: number) => ({ name: "ids", read: { format: "range" as const, count } });

function shape(name: string): Stages[number] {
  if (!existsSync(`${data}/${name}`))
    execFileSync(PYTHON, [`${import.meta.dirname}/shapes.py`, data, "600", name]);
  return {
    name: "read",
    read: { format: name.endsWith("arrow") ? "arrow" : "parquet", path: `${data}/${name}` },
  };
}

function lines(): Stages[number] {
  const block = `${JSON.stringify({ id: 1, text: "lorem ipsum ".repeat(80) })}\n`.repeat(10_000);
  for (let blocks = 0; blocks < 50; blocks++) appendFileSync(`${data}/in.jsonl`, block);
  return { name: "read", read: { format: "jsonl", path: `${data}/in.jsonl` } };
}

async function photos(): Promise<Stages[number]> {
  const noise = { type: "gaussian", mean: 128, sigma: 30 } as const;
  const jpeg = await sharp({ create: { width: 500, height: 375, channels: 3, background: "#000", noise } })
    .jpeg()
    .toBuffer();
  mkdirSync(`${data}/photos`);
  for (let photo = 0; photo < 2000; photo++) writeFileSync(`${data}/photos/${photo}.jpg`, jpeg);
  return { name: "read", read: { format: "binary", path: `${data}/photos` } };
}

const model = (module: string, name = "default") => ({
  name: "model",
  mapBatches: { module, export: name, batchSize: 64 },
  resources: { gpu: 1 },
});
const bulk = (): Stages => [
  ids(3000),
  { name: "bulk", map: { module: "bulk.ts" } },
  { name: "small", map: { module: "small.ts" }, resources: { gpu: 1 } },
  save("jsonl"),
];

const JOBS: Record<string, () => Promise<Partial<JobSpecInput>>> = {
  tiny: async () => ({ stages: [ids(100), save("jsonl")] }),
  jsonl: async () => ({ stages: [lines(), save("parquet")] }),
  parquet: async () => ({ stages: [shape("prose.parquet"), save("parquet")] }),
  images: async () => ({
    stages: [shape("images.parquet"), model("same.ts"), save("parquet")],
    scheduling: SMALL_CAP,
  }),
  arrow: async () => ({
    stages: [shape("images.arrow"), model("same.ts"), save("parquet")],
    scheduling: SMALL_CAP,
  }),
  python: async () => ({
    stages: [
      await photos(),
      { name: "decode", map: { use: "image.decode", with: { width: 224, height: 224 } } },
      model("same.py", "same"),
      save("parquet"),
    ],
    scheduling: { bufferLimit: "256Mi" },
  }),
  "bulk-32Mi": async () => ({ stages: bulk(), scheduling: SMALL_CAP }),
  "bulk-1Gi": async () => ({ stages: bulk(), scheduling: { bufferLimit: "1Gi" } }),
  "bulk-direct": async () => ({
    stages: bulk(),
    scheduling: { bufferLimit: "256Mi" },
    storage: { transport: "direct" },
  }),
};

/** Without the pages of programs and libraries, which processes share and the kernel can drop. */
function memoryOf(pid: number): number {
  try {
    const sizes = readFileSync(`/proc/${pid}/status`, "utf8").matchAll(/^Rss(?:Anon|Shmem):\s*(\d+)/gm);
    return [...sizes].reduce((sum, [, size]) => sum + Number(size) * 1024, 0);
  } catch {
    // It has just ended.
    return 0;
  }
}

const chosen = process.argv.slice(2);
for (const name of chosen.length > 0 ? chosen : Object.keys(JOBS)) {
  const job = startJob({ files: FILES, spec: await JOBS[name]!() });
  const peaks = new Map<number, { depth: number; bytes: number }>();
  let [peak, ticks, processes] = [0, 0, job.descendants()];
  const timer = setInterval(() => {
    if (ticks++ % 10 === 0) processes = [{ pid: job.pid, depth: 0, command: "" }, ...job.descendants()];
    let total = 0;
    for (const { pid, depth } of processes) {
      const bytes = memoryOf(pid);
      peaks.set(pid, { depth, bytes: Math.max(bytes, peaks.get(pid)?.bytes ?? 0) });
      total += bytes;
    }
    peak = Math.max(peak, total);
  }, 25);
  const { code, stderr } = await job.done;
  clearInterval(timer);
  if (code !== 0) throw new Error(`The job "${name}" failed:\n${stderr}`);
  const { stdout } = await runCli(["explain", "job.yaml", "--cpus", "2"], { cwd: job.dir });
  const each = ["driver", "executor", "workers", "Python"].flatMap((role, level) => {
    const sizes = [...peaks.values()]
      .filter(({ depth }) => depth === level)
      .map(({ bytes }) => Math.round(bytes / MiB));
    return sizes.length > 0 ? `${role} ${sizes.join(", ")}` : [];
  });
  const estimate = /^Memory: about (.*?) in processes/m.exec(stdout)?.[1];
  console.log(`${name}: peak ${Math.round(peak / MiB)} MiB, estimate ${estimate} (${each.join("; ")})`);
}
