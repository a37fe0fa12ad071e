import { readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { afterAll, describe, expect, test } from "vitest";
import {
  folderWith,
  namesIn,
  readAll,
  readStep,
  removeFolders,
  stage,
  writeAll,
  writeStep,
} from "../../../../test/support/data/formats.ts";
import { commitSuite } from "../../../../test/support/storage/commit-suite.ts";
import { rowsToTable } from "../../../data/convert/rows.ts";
import type { Plan, Step } from "../../../protocol/plan.ts";
import type { WriteSpec } from "../../../spec/schema/io.ts";
import { checkSinks, commitSink, sinkOf } from "../../write.ts";
import { readSuccess } from "../layout/success.ts";

afterAll(removeFolders);

const ids = async (path: string) =>
  (await readAll({ format: "jsonl", path })).rows.map(({ id }) => Number(id)).sort((a, b) => a - b);
const check = (steps: Step[], run = "run2") => checkSinks({ stages: [{ steps }] } as Plan, { run });

describe("commit", () => {
  test("lists each file in _SUCCESS, with its task and its origins", async () => {
    const path = folderWith();
    await writeAll({ format: "jsonl", path }, [[[{ id: 1 }]]]);
    expect((await readSuccess(path))?.files).toEqual([
      {
        path: "part-run1-00000.jsonl",
        rows: 1,
        bytes: 9,
        run: "run1",
        task: 0,
        origins: { source: [[0, 0]] },
      },
    ]);
  });

  test("keeps the old data when a staged file is lost", async () => {
    const path = folderWith({ "old.jsonl": '{"id":0}' });
    const step = writeStep({ format: "jsonl", path, mode: "overwrite" });
    const files = [...(await stage(step, [[{ id: 1 }]], 1)), ...(await stage(step, [[{ id: 2 }]], 2))];
    rmSync(files[1]!.url);
    await expect(
      commitSink({ write: step.write, run: "run1", job: "job", files, schema: undefined }),
    ).rejects.toThrow("--fresh");
    await sinkOf(step.write).abort(step.write, { job: "job", run: "run1" }, "replaced");
    expect(await namesIn(path)).toEqual(["old.jsonl"]);
  });

  test("overwrite removes old partitions and abandoned runs, and nothing behind a link", async () => {
    const outside = folderWith({ "keep.jsonl": "{}" });
    const path = folderWith({ "k=1/old.jsonl": "{}", "_staging-dead/_a-0.staged": "x", ".git/HEAD": "x" });
    symlinkSync(outside, `${path}/link`);
    await writeAll({ format: "jsonl", path, mode: "overwrite" }, [[[{ id: 1 }]]]);
    expect(await namesIn(path)).toEqual([
      ".git/HEAD",
      "_SUCCESS",
      "link/keep.jsonl",
      "part-run1-00000.jsonl",
    ]);
  });

  test("an aborted attempt leaves nothing, also in the middle of a file", async () => {
    const path = folderWith();
    const step = writeStep({ format: "jsonl", path, targetFileSize: "12Mi" });
    const sink = await sinkOf(step.write).write(step, {
      run: "r",
      attempt: "a",
      task: 0,
      codeDir: "/",
    });
    for (let row = 0; row < 22; row++)
      await sink.write(rowsToTable([{ text: "x".repeat(2 ** 20) }], { stage: "sink" }));
    await sink.abort();
    expect(readdirSync(`${path}/_staging-r`)).toEqual([]);
  });
});

describe("jobs that share a folder", () => commitSuite(() => folderWith()));

describe("append", () => {
  test.each([
    ["resumed", [0, 1, 2]],
    ["given up", [0]],
  ])("that the first release left partly committed can be %s", async (fate, expected) => {
    const path = folderWith({ "_staging-run1/_committing": "run1" });
    await writeAll({ format: "jsonl", path, mode: "append" }, [[[{ id: 0 }]]], "old");
    const step = writeStep({ format: "jsonl", path, mode: "append" });
    const files = (await Promise.all([1, 2].map((id) => stage(step, [[{ id }]], id)))).flat();
    renameSync(files[0]!.url, `${path}/part-run1-00000.jsonl`);
    const run = { job: "job", run: "run1" };
    if (fate === "resumed") await commitSink({ write: step.write, ...run, files, schema: undefined });
    else await sinkOf(step.write).abort(step.write, run, "replaced");
    expect(await ids(path)).toEqual(expected);
    expect(readdirSync(path)).toHaveLength(expected.length + 1);
  });

  test("writes the stored columns and types, and refuses a change of type or format", async () => {
    const path = folderWith();
    const write = { format: "parquet", path, mode: "append" } as const;
    await writeAll(write, [[[{ a: 1.5, b: "x" }]]], "run1");
    await writeAll(write, [[[{ a: 2n }]]], "run2");
    expect(await readAll({ format: "parquet", path: `${path}/*run2*` })).toMatchObject({
      rows: [{ a: 2, b: null }],
      types: { a: "float64", b: "string" },
    });
    await expect(writeAll(write, [[[{ b: 1 }]]], "run3")).rejects.toThrow(/"b".*string/);
    await expect(check([writeStep({ ...write, format: "csv" })], "run4")).rejects.toThrow(
      "holds parquet files",
    );
    expect((await readSuccess(path))?.files.map(({ run }) => run)).toEqual(["run1", "run2"]);
  });

  test("keeps an empty file only while there are no rows", async () => {
    const path = folderWith();
    const write = { format: "parquet", path, mode: "append", partitionBy: ["k"] } satisfies WriteSpec;
    const schema = [
      { name: "k", type: "string" },
      { name: "a", type: "float64" },
    ];
    await writeAll(write, [], "run1", schema);
    await writeAll(write, [[[{ k: "x", a: 1 }]]], "run2");
    await writeAll(write, [], "run3", schema);
    expect(await namesIn(path)).toEqual(["_SUCCESS", "k=x/part-run2-00000.parquet"]);
  });
});

describe("checks before any work", () => {
  const root = folderWith({
    "data/in/a.csv": "a",
    "data/out/old.jsonl": "{}",
    file: "x",
    "spark/_SUCCESS": "",
  });
  symlinkSync(`${root}/data`, `${root}/alias`);
  const source = (path: string) => readStep({ format: "csv", path: `${root}/${path}` });
  const lines = (path: string) => readStep({ format: "jsonl", path: `${root}/${path}` });
  const skip = { maxRows: 1, deadLetter: `${root}/rejected` };
  const sink = (path: string, mode: WriteSpec["mode"] = "overwrite", name = "sink") =>
    writeStep({ format: "jsonl", path: `${root}/${path}`, mode }, { name });

  test.each<[string, Step[], string]>([
    ["existing data", [sink("data/out", "errorIfExists")], "already holds data, such as old.jsonl"],
    ["another engine's result", [sink("spark", "errorIfExists")], "already holds data"],
    ["a file as the folder", [sink("file")], "is a file"],
    ["the input's folder", [source("data/in"), sink("data/in")], "the input of stage"],
    ["a folder above the input", [source("data/in/a.csv"), sink("data")], "the input of stage"],
    ["the input through a link", [source("alias/in/*.csv"), sink("data/in")], "the input of stage"],
    ["a folder that a glob reaches", [source("**/*.csv"), sink("data/in")], "the input of stage"],
    [
      "dead letters that the source would read",
      [{ ...readStep({ format: "text", path: root }), skip }],
      "would read the dead letters",
    ],
    [
      "an append that the source would read",
      [lines("data"), sink("data/new", "append")],
      "would read the output",
    ],
    ["one sink inside another", [sink("new"), sink("new/inner", "append", "other")], "a folder of its own"],
  ])("refuse %s", async (_, steps, message) => {
    await expect(check(steps)).rejects.toMatchObject({
      name: "InvalidJobError",
      message: expect.stringContaining(message),
    });
  });

  test("allow a sink below the input's folder that holds none of it, and one with a like name", async () => {
    await expect(check([source("data"), sink("data/out")])).resolves.toBeUndefined();
    await expect(check([source("data/in"), sink("data/i")])).resolves.toBeUndefined();
  });

  test("allow an append to the very folder that is read", async () => {
    await expect(check([lines("data/out"), sink("data/out", "append")])).resolves.toBeUndefined();
  });
});

describe("binary", () => {
  test("names files after rows", async () => {
    const path = folderWith();
    const rows = ["s3://bucket/in/a b.jpg", "/in/b.JPG", "cats/c.jpg"].map((name) => ({
      path: name,
      bytes: Buffer.from(name),
    }));
    await writeAll({ format: "binary", path, extension: "png" }, [[rows]]);
    expect(await namesIn(path)).toEqual(["_SUCCESS", "a b.png", "b.png", "cats/c.png"]);
    expect(readFileSync(`${path}/cats/c.png`, "utf8")).toBe("cats/c.jpg");
  });

  test("numbers files when rows have no name", async () => {
    const path = folderWith();
    await writeAll({ format: "binary", path, bytesColumn: "t", extension: ".txt", partitionBy: ["k"] }, [
      [[{ t: "", k: 1 }]],
    ]);
    expect(await namesIn(path)).toEqual(["_SUCCESS", "k=1/part-run1-00000.txt"]);
  });

  test.each([
    "../up",
    "a/../../up",
    "..\\up",
    "/in/..",
    "",
    "a//b",
    "_SUCCESS",
    "a\0b",
    "x".repeat(300),
    null,
  ])("refuses the name %j", async (name) => {
    const root = folderWith();
    await expect(
      writeAll({ format: "binary", path: `${root}/out` }, [[[{ path: name, bytes: "x" }]]]),
    ).rejects.toThrow("cannot name a file");
    expect(await namesIn(root)).toEqual([]);
  });

  test("refuses a name that two tasks give, or that a link leads away, before it commits any file", async () => {
    const [path, outside] = [folderWith(), folderWith()];
    const row = (name: string) => [[{ path: name, bytes: "x" }]];
    await expect(writeAll({ format: "binary", path }, [row("/a/1.jpg"), row("/b/1.jpg")])).rejects.toThrow(
      'Two rows give the name "1.jpg"',
    );
    symlinkSync(outside, `${path}/link`);
    await expect(writeAll({ format: "binary", path }, [row("ok"), row("link/x")])).rejects.toThrow(
      "a link leads it out",
    );
    expect((await namesIn(path)).filter((name) => !name.startsWith("_"))).toEqual([]);
  });
});

test("a _SUCCESS of a later version is refused", async () => {
  const path = folderWith();
  writeFileSync(`${path}/_SUCCESS`, '{"version":2,"run":"r"}');
  await expect(readSuccess(path)).rejects.toThrow("Upgrade");
});
