import { afterAll, describe, expect, test } from "vitest";
import { folderWith, readAll, removeFolders, writeAll } from "../../test/support/data/formats.ts";
import { countedWarnings } from "../../test/support/models/builtins.ts";
import type { Row } from "../data/types/model.ts";

afterAll(removeFolders);

const column = (name: string, ...values: unknown[]) => values.map((value) => ({ [name]: value }));

describe.each(["parquet", "arrow", "jsonl", "csv"] as const)("%s gives back", (format) => {
  async function throughFiles(tasks: Row[][]): Promise<Row[]> {
    const path = `${folderWith()}/out`;
    await writeAll(
      { format, path },
      tasks.map((rows) => [rows]),
    );
    const { rows, bad } = await readAll({ format, path });
    expect(bad).toEqual([]);
    return rows;
  }

  test.each<[string, Row[]]>([
    ["nulls in one column of numbers", column("id", null, 1, null, 3, null)],
    ["nulls and empty texts in one column", column("text", null, "a", "", " ", null)],
    ["one column of nothing but nulls", column("x", null, null)],
    ['one column named ""', column("", "a", null)],
    [
      'a first column named ""',
      [
        { "": 1, a: "" },
        { "": null, a: "x" },
      ],
    ],
    [
      'a last column named ""',
      [
        { "two words": "a", "": "b" },
        { "two words": "c", "": "d" },
      ],
    ],
  ])("%s", async (_, rows) => {
    expect(await throughFiles([rows])).toEqual(rows);
  });

  test('a column named "" that read.columns chooses', async () => {
    const path = `${folderWith()}/out`;
    await writeAll({ format, path }, [[[{ a: 1, "": "x", b: 2 }]]]);
    expect((await readAll({ format, path, columns: ["", "b"] })).rows).toEqual([{ "": "x", b: 2 }]);
  });

  test("the null rows of one column when a later file adds another", async () => {
    const rows = await throughFiles([column("a", null, "", "x"), [{ a: "y", b: 1 }]]);
    expect(rows.map(({ a }) => JSON.stringify(a)).sort()).toEqual(['""', '"x"', '"y"', "null"]);
  });
});

test("rows that CSV can hold only as blank lines are counted", async () => {
  countedWarnings();
  for (const rows of [column("id", 1, null), column("text", null, "a", null)])
    await writeAll({ format: "csv", path: `${folderWith()}/out` }, [[rows]]);
  expect(countedWarnings()).toEqual([
    expect.stringMatching(/^2 rows of one null column written as a blank line/),
  ]);
});

test.each([
  ["parquet", 1],
  ["arrow", 1],
  ["jsonl", 0],
] as const)("a %s file of 0 bytes gives no rows and %i warnings", async (format, warnings) => {
  countedWarnings();
  expect((await readAll({ format, path: folderWith({ [`a.${format}`]: "" }) })).rows).toEqual([]);
  expect(countedWarnings()).toHaveLength(warnings);
});
