// Turns a large JSONL file with some 8 MB lines into Parquet with `headrace run`, and prints each process's peak memory.
// Usage: node bench/formats/memory.ts [GIGABYTES]   (Linux only)
import { appendFileSync, readFileSync } from "node:fs";
import { startJob, tempDir } from "../../test/support/jobs.ts";

const gigabytes = Number(process.argv[2] ?? 3);
const dir = tempDir();
const lineOf = (id: number, length: number) =>
  `${JSON.stringify({ id, text: `é ${id} `.padEnd(length, "lorem ipsum ") })}\n`;

let lines = 0;
for (let bytes = 0; bytes < gigabytes * 1e9;) {
  const block = Buffer.from(
    Array.from({ length: 50_000 }, (_, at) => lineOf(lines++, at === 0 ? 8e6 : 1000)).join(""),
  );
  appendFileSync(`${dir}/in.jsonl`, block);
  bytes += block.length;
}

const job = startJob({
  dir,
  stages: [
    { name: "read", read: { format: "jsonl", path: "in.jsonl" } },
    { name: "save", write: { format: "parquet", path: "out" } },
  ],
});
const peaks = new Map<number, number>();
const timer = setInterval(() => {
  for (const { pid } of job.descendants().filter(({ depth }) => depth === 2)) {
    try {
      peaks.set(
        pid,
        Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? peaks.get(pid)),
      );
    } catch {
      // It has just ended.
    }
  }
}, 500);
const { code, stderr, status } = await job.done;
clearInterval(timer);
if (code !== 0 || status.stages?.at(-1)?.rowsOut !== lines)
  throw new Error(`The job did not write ${lines} rows:\n${stderr}`);
console.log(
  `${lines} rows; peak memory of the workers: ${[...peaks.values()].map((peak) => `${Math.round((peak * 1024) / 1e6)} MB`).join(", ")}`,
);
