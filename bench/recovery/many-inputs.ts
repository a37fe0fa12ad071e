// The real driver's peak memory over millions of input files, with a fake listing and a scripted executor:
// node bench/recovery/many-inputs.ts [--inputs 5000000] [--file-size 100Ki] [--splits N]
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { readSuccess } from "../../runtime/connectors/files/layout/success.ts";
import { readLineage } from "../../runtime/driver/commit/lineage-file.ts";
import { mergeRanges } from "../../runtime/protocol/origins.ts";
import { parseBytes } from "../../runtime/spec/quantity.ts";
import type { Report, Settings } from "./many-inputs/driver.ts";
import { scriptedExecutor } from "./many-inputs/executor.ts";
import { objectAt } from "./many-inputs/listing.ts";

const { values } = parseArgs({
  options: {
    inputs: { type: "string", default: "5000000" },
    "file-size": { type: "string", default: "100Ki" },
    splits: { type: "string" },
  },
});
const inputs = Number(values.inputs);
const meanBytes = parseBytes(values["file-size"]);
const splits = values.splits === undefined ? undefined : Number(values.splits);
const NO_S3 = {
  AWS_ENDPOINT_URL: "http://127.0.0.1:9",
  AWS_ACCESS_KEY_ID: "none",
  AWS_SECRET_ACCESS_KEY: "none",
};

const megabytes = (bytes: number) => `${Math.round(bytes / 1e6)} MB`;
const since = (start: number) => `${((performance.now() - start) / 1000).toFixed(1)} s`;

async function drive(label: string, dir: string, killAt?: Settings["killAt"], maxRows?: number) {
  const settings: Settings = { dir, token: crypto.randomUUID(), inputs, meanBytes, splits, killAt };
  const startedAt = performance.now();
  const driver = fork(join(import.meta.dirname, "many-inputs/driver.ts"), [JSON.stringify(settings)], {
    env: NO_S3,
  });
  driver.on("message", (report: Report) => {
    if ("port" in report) return scriptedExecutor(report.port, settings.token, maxRows);
    const commit = report.commitSeconds
      ? `, of which the commit took ${report.commitSeconds.toFixed(1)} s`
      : "";
    console.log(`${label}: peak RSS ${megabytes(report.peakBytes)}, ${since(startedAt)}${commit}`);
  });
  assert.deepEqual(await once(driver, "close"), killAt ? [null, "SIGKILL"] : [0, null]);
}

/** Every input is in one split, and every split in one file of the sink. */
async function check(out: string): Promise<void> {
  const { run, files } = (await readSuccess(out))!;
  const startedAt = performance.now();
  const all = (await readLineage(out, run)).sources.images!;
  const size = megabytes(statSync(join(out, `_LINEAGE-${run}`)).size);
  console.log(`  ${files.length} files; _LINEAGE has ${size}, and is read in ${since(startedAt)}`);
  let index = 0;
  for (const split of all) {
    for (const { url, version } of split.files) {
      const expected = objectAt(index++, meanBytes);
      assert(url === expected.url && version === expected.version, url);
    }
  }
  assert.deepEqual([index, files.reduce((total, { rows }) => total + rows, 0)], [inputs, inputs]);
  assert.deepEqual(mergeRanges(files.map(({ origins }) => origins.images!)), [[0, all.length - 1]]);
  assert.equal(files.length, all.length);
}

async function inNewFolder(job: (dir: string) => Promise<void>): Promise<void> {
  const dir = mkdtempSync(join(tmpdir(), "headrace-bench-"));
  try {
    await job(dir);
    await check(join(dir, "out"));
  } finally {
    rmSync(dir, { recursive: true });
  }
}

await inNewFolder((dir) => drive("one run", dir));
await inNewFolder(async (dir) => {
  const rows = Math.floor(0.4 * inputs);
  await drive("killed with 90% listed", dir, "listing", rows);
  await drive("resumed, and killed with all listed", dir, rows, rows);
  await drive("resumed to the end", dir);
});
