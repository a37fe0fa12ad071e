// Appends FILES staged files to a sink whose _SUCCESS already lists LISTED, and prints the time and the peak memory.
// Usage: node bench/formats/large-sink.ts LISTED FILES
import { mkdirSync, statSync, writeFileSync } from "node:fs";
import { encodeList } from "../../runtime/connectors/files/layout/json-list.ts";
import { type FileSinkSpec, stagedUrl, stagingFolder } from "../../runtime/connectors/files/layout/paths.ts";
import { streamSuccess, type SuccessFile } from "../../runtime/connectors/files/layout/success.ts";
import { commitSink } from "../../runtime/connectors/write.ts";
import type { CommittedFile } from "../../runtime/protocol/work.ts";
import { storageFor } from "../../runtime/storage/registry.ts";
import { formatBytes } from "../../runtime/support/units.ts";
import { folderWith, removeFolders } from "../../test/support/data/formats.ts";

const [listed = 5_000_000, added = 1000] = process.argv.slice(2).map(Number);
const write: FileSinkSpec = { format: "binary", extension: "jpg", path: folderWith(), mode: "append" };
const success = `${write.path}/_SUCCESS`;
const run = "20260101000000-00000000";

/** An append does not look at the earlier files, so they need not exist. */
function* earlierFiles(): Generator<SuccessFile> {
  for (let task = 0; task < listed; task++)
    yield {
      path: `part-${run}-${task}.jpg`,
      rows: 1,
      bytes: 1,
      run,
      task,
      origins: { images: [[task, task]] },
    };
}

function stageFile(index: number): CommittedFile {
  const url = stagedUrl(write, "new", "a", index);
  writeFileSync(url, "");
  return { url, rows: 1, bytes: 0, schema: [], task: 0, origins: { images: [[0, 0]] } };
}

try {
  const head = { version: 1, run, job: "bench", format: "binary", partitionBy: [], schema: [] };
  await storageFor(success).write(success, encodeList(head, [earlierFiles()]));
  mkdirSync(stagingFolder(write, "new"));
  const files = Array.from({ length: added }, (_, index) => stageFile(index));
  const [before, cpuBefore] = [process.memoryUsage.rss(), process.cpuUsage()];
  await commitSink({ write, run: "new", job: "bench", files, schema: undefined });
  const { user, system } = process.cpuUsage(cpuBefore);
  const peak = 1024 * process.resourceUsage().maxRSS;
  let entries = 0;
  for await (const page of streamSuccess(write.path)) entries += page.files.length;
  console.log(
    `_SUCCESS lists ${entries} files in ${formatBytes(statSync(success).size)}. The commit took ` +
      `${((user + system) / 1e6).toFixed(1)} CPU-seconds, and memory went from ${formatBytes(before)} to ${formatBytes(peak)}.`,
  );
} finally {
  removeFolders();
}
