import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect } from "vitest";
import { type JobResult, PYTHON, ROOT, runJob } from "../jobs.ts";

/** The ResNet, its labels and the spotlight model, and eight real photos. */
export function exampleData(): { model: string; photos: string } {
  execFileSync(join(ROOT, "test/setup/examples.sh"));
  const folder = join(ROOT, ".cache/tools/examples");
  return { model: join(folder, "model"), photos: join(folder, "photos") };
}

/** Runs a manifest under `examples` to success, with the given fields of its stages changed. */
export async function runExample(manifest: string, changes: Record<string, string>): Promise<JobResult> {
  const sets = Object.entries(changes).flatMap(([field, value]) => ["--set", `stages.${field}=${value}`]);
  const result = await runJob({ manifest: join(ROOT, "examples", manifest), args: ["--gpus", "1", ...sets] });
  expect(result.status.phase, result.stderr).toBe("Succeeded");
  return result;
}

/** What a Python program prints, as one JSON value for each line. */
export function pythonLines<Line>(...args: string[]): Line[] {
  const printed = execFileSync(PYTHON, args, { encoding: "utf8", cwd: ROOT, maxBuffer: 2 ** 28 });
  return printed
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
}

/** The rows of a Parquet sink, as pyarrow reads them. */
export function readParquet<Row>(folder: string): Row[] {
  const script = `
import json, sys, pyarrow.parquet
for row in pyarrow.parquet.read_table(sys.argv[1]).to_pylist(): print(json.dumps(row))`;
  return pythonLines("-c", script, folder);
}
