import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Table } from "apache-arrow";
import { expect, test } from "vitest";
import { columnValues, rowsToTable, tableToRows } from "../../../runtime/data/convert/rows.ts";
import { concatTables, takeRows } from "../../../runtime/data/convert/table.ts";
import { fromIpc, toIpcBytes } from "../../../runtime/data/ipc/ipc.ts";
import type { JobSpecInput } from "../../../runtime/spec/schema/job.ts";
import { expectSame, wideTable } from "../../support/data/crossing.ts";
import { readAll } from "../../support/data/formats.ts";
import { PYTHON_FIXTURES } from "../../support/execution/python.ts";
import { PYTHON, ROOT, runJob, tempDir } from "../../support/jobs.ts";
import { startServing } from "../../support/serving.ts";

type Stage = JobSpecInput["stages"][number];

const table = await wideTable();
const read: Stage = { name: "read", read: { format: "arrow", path: "in", splits: 1 } };
const fixture = (name: string) => readFileSync(join(PYTHON_FIXTURES, name), "utf8");

const FILES = {
  "same.py": "def same(given):\n    return given\n",
  "same.mjs": `export const same = (given) => given;
export const vectors = (batch) =>
  Object.fromEntries(batch.schema.fields.map(({ name }) => [name, batch.getChild(name)]));`,
};

async function written(dir: string, path: string, format: "arrow" | "parquet" = "arrow"): Promise<Table> {
  return concatTables((await readAll({ format, path: join(dir, path) })).tables, "test");
}

test.each([true, false])("functions that change nothing change nothing, with fuse: %s", async (fuse) => {
  const [js, python] = [{ module: "same.mjs", export: "same" }, { module: "same.py" }];
  const steps: Omit<Stage, "name">[] = [
    { map: js },
    { mapBatches: { ...js, export: "vectors" } },
    { map: python },
    { map: python },
    { mapBatches: { ...python, batchFormat: "numpy" } },
    { write: { format: "arrow", path: "out" } },
  ];
  const stages = [read, ...steps.map((step, at) => ({ name: `step${at}`, ...step, fuse }))];
  const { dir, code, stderr } = await runJob({
    stages,
    // Each Python stage that stands alone keeps a slot.
    args: fuse ? [] : ["--cpus", "4"],
    files: { ...FILES, "in/a.arrows": toIpcBytes(table) },
  });
  expect(code, stderr).toBe(0);
  const result = await written(dir, "out");
  const ids = columnValues(result, "id");
  expectSame(
    takeRows(
      result,
      Array.from(ids, (_, id) => ids.indexOf(id)),
    ),
    table,
  );
});

test("every value passes through a cache, and reaches each kind of consumer", async ({ signal }) => {
  const dir = tempDir({ "in/a.arrows": toIpcBytes(concatTables([table, table, table, table], "test")) });
  // Before several epochs, a cache is filled first and then read.
  const serve = { consumers: 4, equal: true, batchSize: table.numRows, epochs: 2 };
  const job = startServing({
    dir,
    stages: [read, { name: "keep", cache: { path: "cache" } }, { name: "feed", serve }],
  });
  const env = { ...process.env, PYTHONPATH: join(ROOT, "python") };
  const script = join(PYTHON_FIXTURES, "consume_values.py");
  const python = promisify(execFile)(PYTHON, [script, job.endpoint], { cwd: dir, env, signal });
  const consumer = job.consumer(0);
  const batches: Table[] = [];
  for await (const batch of consumer) batches.push(batch);
  await Promise.all([consumer.stop(), python]);

  for (const format of ["arrow", "numpy", "pandas"])
    batches.push(fromIpc(readFileSync(join(dir, `${format}.arrows`))));
  expect(batches).toHaveLength(4);
  for (const batch of batches) expectSame(batch, table);
  expect((await job.done).code).toBe(0);
});

test("Python's values reach Parquet alike from `map`, from `mapBatches`, and through a fused function", async () => {
  const values = { module: "values.py" };
  const schema = {
    decimal: "decimal<4,2>",
    date: "date32",
    naive: "timestamp<us>",
    datetime64: "timestamp<s>",
  };
  const stages: Stage[] = [
    read,
    { name: "rows", map: { ...values, export: "as_row" } },
    { name: "same", map: { module: "same.py" }, schema },
    { name: "save-rows", write: { format: "parquet", path: "rows" } },
    { name: "batches", inputs: ["read"], mapBatches: { ...values, export: "as_batch" } },
    { name: "save-batches", write: { format: "parquet", path: "batches" } },
  ];
  const input = toIpcBytes(rowsToTable([{ name: "" }], { stage: "test" }));
  const files = { ...FILES, "values.py": fixture("values.py"), "in/a.arrows": input };
  const { dir, code, stderr } = await runJob({ stages, files, args: ["--cpus", "3"] });
  expect(code, stderr).toBe(0);
  const rows = await written(dir, "rows", "parquet");
  expectSame(rows, await written(dir, "batches", "parquet"));
  expect(tableToRows(rows)).toMatchObject([{ pydantic: { label: "cat" }, timedelta: 90e6, NA: null }]);
});
