import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { python } from "../../support/data/formats.ts";
import { readJsonl, runJob } from "../../support/jobs.ts";

test("CSV passes through partitioned Parquet unchanged, and a ragged line becomes a dead letter", async () => {
  const lines = Array.from({ length: 3000 }, (_, id) => `${id};0${id % 7};"a\nb";k/${id % 2}`);
  lines.splice(2500, 0, "ragged");
  const first = await runJob({
    files: { "in/a b+c.CSV": `\uFEFFExport of May\r\nid;code;note;key\r\n${lines.join("\r\n")}` },
    stages: [
      {
        name: "read",
        read: { format: "csv", path: "in", splits: 5 },
        onError: { action: "skip", maxRows: 1, deadLetter: "dead" },
      },
      { name: "save", write: { format: "parquet", path: "table", partitionBy: ["key"] } },
    ],
  });
  expect(first.code, first.stderr).toBe(0);
  expect(readJsonl(first.dir, "dead")).toMatchObject([{ source: `${first.dir}/in/a b+c.CSV`, row: 5003 }]);

  const second = await runJob({
    dir: first.dir,
    name: "second",
    stages: [
      { name: "read", read: { format: "parquet", path: "table", columns: ["key", "id", "code"] } },
      { name: "save", write: { format: "jsonl", path: "out" } },
    ],
  });
  expect(second.code, second.stderr).toBe(0);
  expect(readJsonl<{ id: number }>(first.dir, "out").sort((a, b) => a.id - b.id)).toEqual(
    Array.from({ length: 3000 }, (_, id) => ({ key: `k/${id % 2}`, id, code: `0${id % 7}` })),
  );
});

test("an empty result keeps a known schema, and the next job reads one that has none", async () => {
  const first = await runJob({
    files: { "in.csv": "id,name\n1,a\n", "none.jsonl": "", "keep.mjs": "export default () => false;" },
    stages: [
      { name: "read", read: { format: "csv", path: "in.csv" } },
      { name: "keep", filter: { module: "keep.mjs" } },
      { name: "known", write: { format: "parquet", path: "known" } },
      { name: "none", read: { format: "jsonl", path: "none.jsonl" } },
      { name: "unknown", write: { format: "parquet", path: "unknown" } },
    ],
  });
  expect(first.code, first.stderr).toBe(0);
  const script =
    "import pyarrow.parquet as pq; t = pq.read_table('known'); print(t.num_rows, *t.schema.types)";
  expect(python(first.dir, script)).toBe("0 int64 string");

  const second = await runJob({
    dir: first.dir,
    name: "second",
    stages: [
      { name: "read", read: { format: "parquet", path: "unknown" } },
      { name: "save", write: { format: "jsonl", path: "out" } },
    ],
  });
  expect([second.code, readJsonl(first.dir, "out")], second.stderr).toEqual([0, []]);
});

test("a custom source that fails once feeds a custom sink each row once", async () => {
  const code = `
    import { existsSync, writeFileSync } from "node:fs";
    export const source = {
      splits: () => [0, 10],
      *read(first) {
        yield { id: first };
        const mark = import.meta.dirname + "/failed" + first;
        if (!existsSync(mark)) { writeFileSync(mark, ""); throw new Error("reset"); }
        yield { id: first + 1 };
      },
    };
    export function sink(batch, ctx) {
      writeFileSync(import.meta.dirname + "/" + ctx.key + ".jsonl", ctx.rows().map((row) => JSON.stringify(row)).join("\\n"));
    }`;
  const {
    code: exit,
    stderr,
    dir,
  } = await runJob({
    files: { "io/custom.mjs": code },
    stages: [
      { name: "read", read: { module: "io/custom.mjs", export: "source" }, retries: 1 },
      { name: "save", write: { module: "io/custom.mjs", export: "sink" } },
    ],
  });
  expect(exit, stderr).toBe(0);
  expect(
    readJsonl<{ id: number }>(dir, "io")
      .map(({ id }) => id)
      .sort((a, b) => a - b),
  ).toEqual([0, 1, 10, 11]);
});

test("overwriting the job's own input is refused before any work", async () => {
  const { code, stderr, dir } = await runJob({
    files: { "data/a.jsonl": '{"id":1}' },
    stages: [
      { name: "read", read: { format: "jsonl", path: "data" } },
      { name: "save", write: { format: "jsonl", path: "./data/", mode: "overwrite" } },
    ],
  });
  expect([code, stderr]).toEqual([2, expect.stringContaining('the input of stage "read"')]);
  expect(readFileSync(`${dir}/data/a.jsonl`, "utf8")).toBe('{"id":1}');
});
