import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesUnder, recorded, restore } from "./support/recording.ts";
import {
  callsOf,
  idsBelow,
  leftovers,
  lineageOf,
  type Provenance,
  readSinks,
  start,
  succeeded,
} from "./support/results.ts";

const ONCE = idsBelow(20, 3).map((id) => ({ id, text: `row ${id}`, half: id % 2 }));
const TWICE = ONCE.flatMap((row) => [row, row]);
const AFTER_TWO_RUNS = {
  parquet: TWICE,
  hive: TWICE,
  arrow: TWICE,
  csv: TWICE,
  jsonl: TWICE,
  replaced: ONCE,
  binary: ONCE.map(({ id, text }) => ({ id, text })),
};

test("lineage says of a finished sink what the release said", async () => {
  expect(await lineageOf(restore("finished"), "sinks/hive")).toMatchObject(recorded<Provenance[]>("lineage"));
});

test.each([
  { recording: "finished", drivers: 1, what: "a new run reads the cache and adds to finished sinks" },
  { recording: "commit-moves", drivers: 2, what: "a commit that had shown some of its files is completed" },
  { recording: "commit-success", drivers: 3, what: "a commit that lacked a _SUCCESS is completed" },
])("$what", async ({ recording, drivers }) => {
  const dir = restore(recording);
  const cache = filesUnder(join(dir, "cache"));
  const { status } = await succeeded(start(dir, "sinks"));
  expect(status.lineage!.epoch).toBe(drivers);
  expect(callsOf(dir, "check")).toEqual([]);
  expect(filesUnder(join(dir, "cache"))).toEqual(cache);

  const sinks = readSinks(dir);
  expect(sinks).toEqual(AFTER_TWO_RUNS);
  expect(leftovers(dir)).toEqual([]);
  for (const sink of readdirSync(join(dir, "sinks"))) {
    const folder = join(dir, "sinks", sink);
    const { files } = JSON.parse(readFileSync(join(folder, "_SUCCESS"), "utf8")) as {
      files: { path: string; rows: number }[];
    };
    const shown = Object.keys(filesUnder(folder)).filter((path) => !/(^|\/)[_.]/.test(path));
    expect(files.map(({ path }) => path).sort(), sink).toEqual(shown);
    expect(files.reduce((total, { rows }) => total + rows, 0)).toBe(sinks[sink]!.length);
  }

  const earlier = recorded<Provenance[]>("lineage");
  const files = await lineageOf(dir, "sinks/hive");
  expect(files.filter(({ run }) => run === earlier[0]!.run)).toMatchObject(earlier);
  expect(files.reduce((total, { rows }) => total + rows, 0)).toBe(TWICE.length);
});
