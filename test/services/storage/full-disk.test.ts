import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import type { JobStatus } from "../../../runtime/spec/schema/status.ts";
import { BIN, manifestOf, readJsonl, tempDir } from "../../support/jobs.ts";

const ROWS = 4000;

// A real disk of 32 MiB, in a mount namespace of its own. With the ballast, the output does not fit.
const SCRIPT = `
set -e
mkdir disk
mount -t tmpfs -o size=32m none disk
head -c 30m /dev/zero > disk/ballast
run() { "$0" "$1" run job.yaml --cpus 2 --json --state-dir disk/state; }
run "$1" > failed.json || echo "$?" > failed.code
if [ -d disk/out ]; then cp -r disk/out failed-out; fi
rm disk/ballast
run "$1" > resumed.json
cp -r disk/out out
`;

test("a job on a full disk fails clearly, shows no rows, and resumes once there is room", async () => {
  const manifest = manifestOf({
    spec: { scheduling: { partitionSize: "128Ki", bufferLimit: "512Ki" } },
    stages: [
      { name: "ids", read: { format: "range", count: ROWS, splits: 20 } },
      { name: "pad", map: { module: "pad.ts" }, fuse: false },
      { name: "save", write: { format: "jsonl", path: "disk/out" } },
    ],
  });
  const dir = tempDir({
    "job.yaml": JSON.stringify(manifest),
    "pad.ts": 'export default ({ id }) => ({ id, text: "x".repeat(1000) });',
  });
  const args = ["--user", "--map-root-user", "--mount", "sh", "-c", SCRIPT, process.execPath, BIN];
  await promisify(execFile)("unshare", args, { cwd: dir });

  const read = (name: string) => readFileSync(join(dir, name), "utf8");
  const [failed, resumed] = ["failed.json", "resumed.json"].map(
    (name) => JSON.parse(read(name)) as JobStatus,
  );
  expect(read("failed.code")).toBe("1\n");
  expect(failed!.conditions).toContainEqual(
    expect.objectContaining({ reason: "DiskFull", message: expect.stringContaining("Free some space") }),
  );
  expect(readJsonl(dir, "failed-out")).toEqual([]);
  expect(resumed!.lineage!.epoch).toBe(2);
  const ids = readJsonl<{ id: number }>(dir, "out").map(({ id }) => id);
  expect(ids.toSorted((a, b) => a - b)).toEqual([...Array(ROWS).keys()]);
});
