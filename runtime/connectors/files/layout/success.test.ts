import { readFileSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { folderWith, removeFolders, writeAll } from "../../../../test/support/data/formats.ts";
import { peekSuccess, readSuccess, streamSuccess } from "./success.ts";

afterAll(removeFolders);

const head = { version: 1, run: "old", job: "job", format: "jsonl", partitionBy: [], schema: [] };
const filesOf = (count: number) =>
  Array.from({ length: count }, (_, task) => ({
    path: `größe},\n"files":[ ${"語".repeat(40)}${task}.jsonl`,
    rows: 1,
    bytes: 9,
    run: "old",
    task,
    origins: { source: [[task, task]] },
  }));

/** The layout of the first release. */
const released = (files: object[]) =>
  `${JSON.stringify(head).slice(0, -1)},"files":[${files.map((file) => `\n${JSON.stringify(file)}`).join(",")}\n]}\n`;

test.each([0, 1, 12_000])("a _SUCCESS of %i files is read in any layout", async (count) => {
  const files = filesOf(count);
  for (const text of [
    released(files),
    JSON.stringify({ ...head, files }),
    JSON.stringify({ files, ...head }, null, 1),
  ]) {
    const path = folderWith({ _SUCCESS: text });
    expect(JSON.stringify(await readSuccess(path))).toBe(JSON.stringify({ ...head, files }));
    expect(await peekSuccess(path)).toEqual({ head, hasFiles: count > 0, hasRows: count > 0 });
  }
});

test("a long _SUCCESS comes in pages, and is one JSON document after an append", async () => {
  const files = filesOf(12_000);
  const path = folderWith({ _SUCCESS: released(files) });
  await writeAll({ format: "jsonl", path, mode: "append" }, [[[{ id: 1 }]]]);
  const sizes: number[] = [];
  for await (const page of streamSuccess(path)) sizes.push(page.files.length);
  expect(Math.max(...sizes)).toBeLessThan(6000);
  const document = JSON.parse(readFileSync(`${path}/_SUCCESS`, "utf8"));
  expect(document.files.pop().path).toBe("part-run1-00000.jsonl");
  expect(JSON.stringify(document.files)).toBe(JSON.stringify(files));
});

test.each(["", "null", "done\n", '{\n "committer": "magic"\n}'])(
  "%j is another engine's _SUCCESS",
  async (text) => {
    expect(await readSuccess(folderWith({ _SUCCESS: text }))).toBeUndefined();
  },
);

test("a _SUCCESS that is cut short is not taken for another engine's", async () => {
  const path = folderWith({ _SUCCESS: released(filesOf(3)).slice(0, -20) });
  await expect(writeAll({ format: "jsonl", path, mode: "append" }, [[[{ id: 1 }]]])).rejects.toThrow(
    "cut short",
  );
});
