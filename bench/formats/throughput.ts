// Reads and writes each format in one process, and prints megabytes of file for each CPU-second.
// Usage: node bench/formats/throughput.ts [ROWS] [FORMAT...]
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { readSuccess } from "../../runtime/connectors/files/layout/success.ts";
import { readSplit } from "../../runtime/connectors/read.ts";
import { rowsToTable } from "../../runtime/data/convert/rows.ts";
import type { ReadSpec } from "../../runtime/spec/schema/io.ts";
import { folderWith, readStep, removeFolders, splitsOf, writeAll } from "../../test/support/data/formats.ts";

const [count = "400000", ...chosen] = process.argv.slice(2);
const FORMATS = (["parquet", "arrow", "jsonl", "csv"] as const).filter(
  (name) => chosen.length === 0 || chosen.includes(name),
);
const BATCH_ROWS = 8000;

let seed = 1;
const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
const words = Array.from({ length: 5000 }, () =>
  random()
    .toString(36)
    .slice(2, 4 + random() * 7),
);
const rowOf = (id: number) => ({
  id,
  score: Math.round(random() * 1e6) / 1e3,
  label: words[id % 20],
  kept: random() < 0.5,
  text: Array.from({ length: 30 }, () => words[Math.floor(random() ** 2 * words.length)]).join(" "),
});
const tables = Array.from({ length: Math.ceil(Number(count) / BATCH_ROWS) }, (_, batch) =>
  rowsToTable(
    Array.from({ length: BATCH_ROWS }, (_, row) => rowOf(batch * BATCH_ROWS + row)),
    { stage: "rows", declared: { id: "int64" } },
  ),
);
const rows = tables.length * BATCH_ROWS;

/** The least CPU time of three runs. */
async function cpuSeconds(run: (round: number) => Promise<unknown>): Promise<number> {
  let least = Infinity;
  for (let round = 0; round < 3; round++) {
    const before = process.cpuUsage();
    await run(round);
    const { user, system } = process.cpuUsage(before);
    least = Math.min(least, (user + system) / 1e6);
  }
  return least;
}

async function read(spec: ReadSpec): Promise<void> {
  const step = readStep(spec);
  let seen = 0;
  for (const split of await splitsOf(step, "/", 2)) {
    for await (const item of readSplit(step, split, { codeDir: "/" })) {
      if (item.kind !== "bad") seen += item.kind === "rows" ? item.rows.length : item.table.numRows;
    }
  }
  if (seen !== rows) throw new Error(`Read ${seen} rows of ${rows}.`);
}

function report(name: string, bytes: number, seconds: number): void {
  console.log(
    `${name.padEnd(32)} ${(bytes / 1e6 / seconds).toFixed(0).padStart(5)} MB  ${(rows / 1e6 / seconds).toFixed(2)} M rows`,
  );
}

for (const format of FORMATS) {
  const root = folderWith();
  const writing = await cpuSeconds((round) =>
    writeAll({ format, path: `${root}/${round}`, targetFileSize: "64Gi" }, [tables]),
  );
  const [file] = (await readSuccess(`${root}/0`))!.files;
  const path = `${root}/0/${file!.path}`;
  report(`write ${format}`, file!.bytes, writing);
  report(`read ${format}`, file!.bytes, await cpuSeconds(() => read({ format, path })));
  if (format === "jsonl") {
    const plain = async () => {
      for await (const line of createInterface(createReadStream(path))) JSON.parse(line);
    };
    report("read by readline and JSON.parse", file!.bytes, await cpuSeconds(plain));
  }
  removeFolders();
}
