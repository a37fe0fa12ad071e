// Reads each file of shapes.py in a process that is started as a worker is, and prints its peak memory and CPU time.
// Usage: node bench/formats/readers.ts [MEGABYTES] [NAME...]
import { execFileSync } from "node:child_process";
import { readSplit } from "../../runtime/connectors/read.ts";
import { workerLaunch } from "../../runtime/executor/workers/launch.ts";
import { readStep, splitsOf } from "../../test/support/data/formats.ts";
import { PYTHON, tempDir } from "../../test/support/jobs.ts";

async function read(path: string): Promise<void> {
  const step = readStep({ format: path.endsWith("arrow") ? "arrow" : "parquet", path, splits: 1 });
  const [split] = await splitsOf(step);
  const before = process.cpuUsage();
  for await (const item of readSplit(step, split!, { codeDir: "/" }))
    if (item.kind === "bad") throw new Error(item.error);
  const { user, system } = process.cpuUsage(before);
  const peak = (process.resourceUsage().maxRSS * 1024) / 1e6;
  console.log(`${peak.toFixed(0).padStart(5)} MB ${((user + system) / 1e6).toFixed(1).padStart(5)} s`);
}

function readEach(megabytes = "500", ...chosen: string[]): void {
  const dir = tempDir();
  const names = execFileSync(PYTHON, [`${import.meta.dirname}/shapes.py`, dir, megabytes, ...chosen], {
    encoding: "utf8",
  });
  const { args, env } = workerLaunch();
  const flags = args.filter((arg) => arg.startsWith("--"));
  for (const name of names.trim().split("\n")) {
    const command = [...flags, import.meta.filename, "--read", `${dir}/${name}`];
    process.stdout.write(
      name.padEnd(30) + execFileSync(process.execPath, command, { env, encoding: "utf8" }),
    );
  }
}

if (process.argv[2] === "--read") await read(process.argv[3]!);
else readEach(...process.argv.slice(2));
