// What incremental runs cost: node bench/incremental.ts [FILES] [MS_PER_FILE] [NIGHTS]
// Each time is that of a whole `headrace run`, from the start of its process to its exit.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { formatBytes } from "../runtime/support/units.ts";

const [files = 100_000, workMs = 2, nights = 100] = process.argv.slice(2).map(Number);
const FILES_A_NIGHT = 100;
const BIN = fileURLToPath(new URL("../bin/headrace.js", import.meta.url));
const LISTING = `const { storageFor } = await import(${JSON.stringify(new URL("../runtime/storage/registry.ts", import.meta.url))});
for await (const page of storageFor(process.argv[1]).list(process.argv[1]));`;
/** Spends CPU time, so that a busy machine does not get the work for less. */
const STAGE = `const now = () => { const { user, system } = process.cpuUsage(); return (user + system) / 1000; };
export default ({ path, bytes }, { args }) => {
  if (args.ms > 0) for (const end = now() + args.ms; now() < end; );
  return { path, text: String(bytes) };
};`;

const dir = mkdtempSync(join(tmpdir(), "headrace-incremental-"));
writeFileSync(join(dir, "stage.mjs"), STAGE);

function put(source: string, number: number, version = 0): void {
  const folder = join(dir, source, String(number % 100));
  if (number < 100) mkdirSync(folder, { recursive: true });
  writeFileSync(
    join(folder, `document-${number}.txt`),
    `Version ${version} of document ${number}. `.repeat(8),
  );
}

function seconds(...args: string[]): number {
  const start = performance.now();
  execFileSync(process.execPath, args, { cwd: dir, stdio: "pipe" });
  return (performance.now() - start) / 1000;
}

function run(source: string, sink: string, ms: number, format = "parquet"): number {
  const stages = [
    { name: "docs", read: { format: "binary", path: source } },
    { name: "work", map: { module: "stage.mjs", with: { ms } } },
    { name: "save", write: { format, path: sink, mode: "incremental", onDelete: "remove" } },
  ];
  const job = {
    apiVersion: "headrace.dev/v1alpha1",
    kind: "StreamingBatchJob",
    metadata: { name: sink },
    spec: { stages },
  };
  writeFileSync(join(dir, "job.yaml"), JSON.stringify(job));
  return seconds(BIN, "run", "job.yaml");
}

const median = (times: number[]) => times.toSorted((a, b) => a - b)[times.length >> 1]!;
const thrice = (measure: () => number) => median([measure(), measure(), measure()]);
const show = (time: number) => `${time.toFixed(2)} s`;

function describe(sink: string): string {
  const names = readdirSync(join(dir, sink));
  const sizeOf = (prefix: string) =>
    formatBytes(
      statSync(
        join(
          dir,
          sink,
          names.find((name) => name.startsWith(prefix))!,
        ),
      ).size,
    );
  const data = names.filter((name) => !name.startsWith("_")).length;
  return `${data} data files and ${names.length - data} others, _SUCCESS ${sizeOf("_SUCCESS")}, _INPUTS ${sizeOf("_INPUTS")}`;
}

function onePercent(): void {
  for (let number = 0; number < files; number++) put("in", number);
  const sinks = [workMs, 0].map((ms) => ({ ms, first: run("in", `out${ms}`, ms) }));
  const idle = thrice(() => run("in", "out0", 0));
  const listing = thrice(() => seconds("--input-type=module", "-e", LISTING, join(dir, "in")));
  console.log(`Nothing new: ${show(idle)}. A process that only lists the ${files} files: ${show(listing)}`);
  for (let number = files; number < 1.01 * files; number++) put("in", number);
  for (const { ms, first } of sinks) {
    const next = run("in", `out${ms}`, ms);
    console.log(
      `${ms} ms a file: first run ${show(first)}, 1% added ${show(next)} (${((100 * next) / first).toFixed(1)}%)`,
    );
  }
  for (let number = 0; number < files; number += 101) put("in", number, 1);
  console.log(
    `0 ms a file: 1% changed, all over the sink, ${show(run("in", "out0", 0))}; ${describe("out0")}`,
  );
}

/** Each night adds files, changes one of the night before and deletes another. */
function nightly(): void {
  const times: number[] = [];
  for (let night = 0; night < nights; night++) {
    const first = night * FILES_A_NIGHT;
    for (let number = first; number < first + FILES_A_NIGHT; number++) put("inbox", number);
    if (night > 0) {
      put("inbox", first - 1, 1);
      rmSync(join(dir, "inbox", "0", `document-${first - FILES_A_NIGHT}.txt`));
    }
    times.push(run("inbox", "nightly", 0, "jsonl"));
    if (night === 1 || night === nights - 1)
      console.log(`Night ${night + 1}: ${show(times[night]!)}; ${describe("nightly")}`);
  }
  console.log(
    `Medians: nights 2 to 10, ${show(median(times.slice(1, 10)))}; the last nine, ${show(median(times.slice(-9)))}`,
  );
}

try {
  if (files > 0) onePercent();
  if (nights > 0) nightly();
} finally {
  rmSync(dir, { recursive: true, force: true });
}
