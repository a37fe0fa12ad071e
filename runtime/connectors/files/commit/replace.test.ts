import { mkdirSync, writeFileSync } from "node:fs";
import { afterAll, describe, expect, test } from "vitest";
import {
  folderWith,
  namesIn,
  readAll,
  removeFolders,
  writeAll,
} from "../../../../test/support/data/formats.ts";
import { replaceSuite } from "../../../../test/support/storage/replace-suite.ts";
import { readSuccess } from "../layout/success.ts";

afterAll(removeFolders);

describe.each(["incremental", "overwritePartitions"] as const)("the commit in mode %s", (mode) =>
  replaceSuite(() => folderWith(), mode),
);

describe("overwritePartitions", () => {
  const sink = () =>
    ({
      format: "parquet",
      path: folderWith(),
      mode: "overwritePartitions",
      partitionBy: ["day", "site"],
    }) as const;
  const write = (
    { partitionBy, ...rest }: ReturnType<typeof sink>,
    run: string,
    ...rows: [unknown, string][]
  ) =>
    writeAll(
      { ...rest, partitionBy: [...partitionBy] },
      [[rows.map(([day, site]) => ({ day, site, run }))]],
      run,
    );
  const rowsIn = async (path: string) =>
    (await readAll({ format: "parquet", path })).rows.map((row) => Object.values(row).join(" ")).sort();

  test("replaces just the folders that get rows, whoever filled them", async () => {
    const out = sink();
    await write(out, "old", [1, "a"], [1, "ab"], [11, "a"], [null, "a/b"]);
    mkdirSync(`${out.path}/day=2/site=a`, { recursive: true });
    writeFileSync(`${out.path}/day=2/site=a/part-00000-spark.parquet`, "");
    await write(out, "new", [1, "a"], [2, "a"], [null, "a/b"]);
    expect(await rowsIn(out.path)).toEqual(["new  a/b", "new 1 a", "new 2 a", "old 1 ab", "old 11 a"]);
    const { files } = (await readSuccess(out.path))!;
    expect(await namesIn(out.path)).toEqual(["_SUCCESS", ...files.map(({ path }) => path).sort()]);
  });

  test("replaces nothing in a run without rows, and drops a file that only stood in for a schema", async () => {
    const out = sink();
    const empty = (run: string) =>
      writeAll({ ...out, partitionBy: [...out.partitionBy] }, [], run, [{ name: "run", type: "string" }]);
    await empty("first");
    await write(out, "second", [1, "a"]);
    await empty("third");
    expect(await namesIn(out.path)).toEqual(["_SUCCESS", "day=1/site=a/part-second-00000.parquet"]);
  });
});
