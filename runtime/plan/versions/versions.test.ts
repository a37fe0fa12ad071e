import { rmSync, truncateSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { tempDir, writeFiles } from "../../../test/support/jobs.ts";
import { jobSpecSchema } from "../../spec/schema/job.ts";
import { MiB } from "../../support/units.ts";
import { prepareJob } from "../prepare.ts";
import { changesBetween, fileChanges, UNKNOWN_VERSION } from "./changes.ts";
import { namedFiles } from "./named-files.ts";

const CODE = { "a.py": "import shared", "b.py": "import shared", "shared.py": "", "weights.txt": "1" };

async function versionsOf(codeDir: string, edits: Record<string, object> = {}) {
  const stages = [
    { name: "r", read: { format: "range", count: 9 } },
    { name: "a", map: { module: "a.py", with: { weights: "weights.txt", apiKey: "hunter2" } } },
    { name: "b", map: { module: "b.py" } },
    { name: "w", write: { format: "jsonl", path: "out" } },
  ].map((stage) => ({ ...stage, ...edits[stage.name] }));
  return (await prepareJob(jobSpecSchema.parse({ stages }), { codeDir, bufferLimit: MiB })).versions;
}

test.each([
  {
    edits: { a: { retries: 3, fuse: false, resources: { gpu: 1 }, onError: { action: "skip" } } },
    changes: [],
  },
  { edits: { w: { write: { format: "jsonl", path: "./out" } } }, changes: [] },
  {
    edits: { a: { map: { module: "a.py", with: { apiKey: "hunter2", weights: "weights.txt" } } } },
    changes: [],
  },
  { files: { "b.py": "import shared # fixed" }, changes: [["b", "b.py has changed", true]] },
  { files: { "weights.txt": "2" }, changes: [["a", "weights.txt has changed", true]] },
  {
    files: { "shared.py": "x = 1" },
    changes: ["a", "b"].map((stage) => [stage, "shared.py has changed", true]),
  },
  { edits: { a: { map: { module: "a.py" } } }, changes: [["a", 'stage "a" differs in with', true]] },
  { edits: { b: { inputs: ["r", "a"] } }, changes: [["b", 'stage "b" differs in inputs', false]] },
  {
    edits: { r: { read: { format: "range", count: 8 } } },
    changes: [["r", 'stage "r" differs in read.count', false]],
  },
  {
    edits: { w: { name: "constructor" } },
    changes: [
      ["w", 'stage "w" is gone', false],
      ["constructor", 'stage "constructor" is new', false],
    ],
  },
])("after $edits and $files, the changes are $changes", async ({ edits, files, changes }) => {
  const dir = tempDir(CODE);
  const before = await versionsOf(dir);
  writeFiles(dir, files as Record<string, string>);
  const found = changesBetween(before, await versionsOf(dir, edits as Record<string, object>));
  expect(found.map(({ stage, what, canKeep }) => [stage, what, canKeep])).toEqual(changes);
});

test("a custom sink's version leaves out the file that it writes", async () => {
  const dir = tempDir({ ...CODE, "sink.mjs": "export default () => {};", "rows.db": "1" });
  const edits = { w: { write: { module: "sink.mjs", with: { database: "rows.db" } } } };
  const before = await versionsOf(dir, edits);
  writeFiles(dir, { "rows.db": "12" });
  expect(changesBetween(before, await versionsOf(dir, edits))).toEqual([]);
});

test("a version holds no value of an argument", async () => {
  expect(JSON.stringify(await versionsOf(tempDir(CODE)))).not.toContain("hunter2");
});

describe("the files that arguments name", () => {
  const FILES = {
    "w.bin": "1",
    "bert/config.json": "{}",
    "bert/sub/w.bin": "1",
    "mine/w.txt": "1",
    "thumbs/1.png": "1",
    "calls.log": "1",
    empty: "",
  };

  test.each([
    [{ a: { b: ["w.bin"] } }, ["w.bin"]],
    [{ path: "bert", other: "mine", out: "thumbs" }, ["bert"]],
    [{ output_dir: "bert", cache: "w.bin", logFile: ["w.bin"] }, []],
    [{ output_labels: "w.bin", cache: { model: "bert" } }, ["bert", "w.bin"]],
    [{ modelDir: "mine" }, ["mine"]],
    [{ log: "calls.log", gate: "empty", model: ".", root: "/", text: "" }, []],
    [
      { a: "https://127.0.0.1/w.bin", b: "file://host/w.bin", c: "a\0b", d: "x".repeat(5000), e: "w.bin/x" },
      [],
    ],
  ])("in %j are %j", async (args, names) => {
    expect(Object.keys(await namedFiles(args, tempDir(FILES)))).toEqual(names);
  });

  test("go by content if they are small, and a model's folder by all its files", async () => {
    const args = { a: "w.bin", b: "bert" };
    const [dir, copy] = [tempDir(FILES), tempDir({ ...FILES, "bert/.lock": "1" })];
    utimesSync(join(copy, "w.bin"), 1, 1);
    const before = await namedFiles(args, dir);
    expect(await namedFiles(args, copy)).toEqual(before);
    writeFiles(dir, { "bert/sub/w.bin": "2" });
    rmSync(join(dir, "w.bin"));
    expect(fileChanges(before, await namedFiles(args, dir))).toEqual(["w.bin is gone", "bert has changed"]);
  });

  test("go by size and time if they are large, and are not read", async () => {
    const dir = tempDir(FILES);
    // It is sparse, and would take minutes to hash.
    truncateSync(join(dir, "w.bin"), 2 ** 38);
    const before = await namedFiles({ a: "w.bin" }, dir);
    expect(await namedFiles({ a: "w.bin" }, dir)).toEqual(before);
    utimesSync(join(dir, "w.bin"), 1, 1);
    expect(fileChanges(before, await namedFiles({ a: "w.bin" }, dir))).toEqual(["w.bin has changed"]);
  });

  test("have not changed if they were absent before, or cannot be looked up", () => {
    expect(fileChanges({ a: "1", b: UNKNOWN_VERSION }, { a: UNKNOWN_VERSION, b: "1", c: "1" })).toEqual([]);
  });
});
