import { join } from "node:path";
import type { Table } from "apache-arrow";
import { afterAll, expect, test } from "vitest";
import { rowsToTable, tableToRows } from "../../../runtime/data/convert/rows.ts";
import { concatTables } from "../../../runtime/data/convert/table.ts";
import { columnsOf } from "../../../runtime/data/types/arrow-schema.ts";
import type { Row } from "../../../runtime/data/types/model.ts";
import { tensor } from "../../../runtime/data/types/tensor.ts";
import { expectSame, forEachTable, tableOfSample } from "../../support/data/crossing.ts";
import { folderWith, python, readAll, removeFolders, writeAll } from "../../support/data/formats.ts";

// What a format changes here is what docs/reference/types.md says that it changes.

afterAll(removeFolders);

type Format = "arrow" | "parquet" | "jsonl" | "csv";

async function roundTrip(format: Format, table: Table, schema: Record<string, string> = {}): Promise<Table> {
  const path = join(folderWith(), "out");
  await writeAll({ format, path }, [[table]]);
  const { tables, bad } = await readAll({ format, path }, { schema });
  if (bad[0]) throw new Error(bad[0].error);
  return concatTables(tables, "test");
}

function changed(
  table: Table,
  typeOf: (type: string) => string,
  valueOf: (value: unknown, type: string) => unknown,
) {
  const columns = columnsOf(table);
  return tableOfSample({
    columns: columns.map(({ name, type }) => ({ name, type: typeOf(type) })),
    rows: tableToRows(table).map((row) =>
      Object.fromEntries(columns.map(({ name, type }) => [name, valueOf(row[name], type)])),
    ),
  });
}

test("Arrow keeps every type and value", async () => {
  await forEachTable(async (table) => expectSame(await roundTrip("arrow", table), table));
});

test("Parquet keeps every type and value, but counts seconds as milliseconds and dates in days", async () => {
  const typeOf = (type: string) =>
    type
      .replaceAll("date64", "date32")
      .replaceAll("timestamp<s", "timestamp<ms")
      .replace(/^time<s>/, "time<ms>");
  const valueOf = (value: unknown, type: string) =>
    type === "time<s>" && value ? Number(value) * 1000 : value;
  await forEachTable(async (table) =>
    expectSame(await roundTrip("parquet", table), changed(table, typeOf, valueOf)),
  );
});

function withBase64(value: unknown): unknown {
  if (Buffer.isBuffer(value)) return value.toString("base64");
  if (Array.isArray(value)) return value.map(withBase64);
  if (value instanceof Map) return new Map(Array.from(value, ([key, item]) => [key, withBase64(item)]));
  if (value === null || Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.fromEntries(Object.entries(value as Row).map(([key, item]) => [key, withBase64(item)]));
}

/** Names are the readers' own matter, and a nested key is refused below. */
function numbered(table: Table): Table {
  const columns = columnsOf(table).filter(({ type }) => !type.startsWith("map<struct"));
  return tableOfSample({
    columns: [{ name: "id", type: "int64" }, ...columns.map(({ type }, at) => ({ name: `c${at}`, type }))],
    rows: tableToRows(table).map((row, id) => ({
      id,
      ...Object.fromEntries(columns.map(({ name }, at) => [`c${at}`, row[name]])),
    })),
  });
}

test.each(["jsonl", "csv"] as const)(
  "%s gives every value back under its type, and bytes as base64",
  async (format) => {
    await forEachTable(async (given) => {
      const table = numbered(given);
      const expected = changed(
        table,
        (type) => type.replaceAll(/(large_|fixed_)?binary(<\d+>)?/g, "string"),
        withBase64,
      );
      const schema = Object.fromEntries(columnsOf(expected).map(({ name, type }) => [name, type]));
      expectSame(await roundTrip(format, table, schema), expected, { sortsKeys: true });
    });
  },
);

test.each(["jsonl", "csv"] as const)("what %s cannot give back", async (format) => {
  const back = async (type: string, x: unknown, schema: Record<string, string> = { x: type }) => {
    const table = rowsToTable([{ id: 1, x }], { stage: "test", declared: { x: type } });
    return tableToRows(await roundTrip(format, table, schema))[0]!.x;
  };
  await expect(back("map<struct<a:int8>,int8>", new Map([[{ a: 1 }, 2]]))).rejects.toThrow('column "x.key"');
  expect(await back("tensor<uint8,?,?>", tensor(Uint8Array.of(), [0, 3]))).toMatchObject({ shape: [0, 0] });
  // Without a schema, a large float is still no integer.
  expect(await back("float64", 2 ** 63, {})).toBe(2 ** 63);
  expect(await back("date32", 2n ** 31n - 1n, {})).toBe("+5881580-07-11");
  expect(await back("timestamp<us>", -(2n ** 63n), {})).toBe("-290308-12-21T19:59:05.224192");
});

test("a file with two columns of one name is a bad row that names the file", async () => {
  const folder = folderWith();
  python(
    folder,
    `import pyarrow as pa, pyarrow.parquet
table = pa.table([[1], [2]], names=["a", "a"])
pa.parquet.write_table(table, "a.parquet")
with pa.ipc.new_file("a.arrow", table.schema) as file: file.write_table(table)`,
  );
  for (const format of ["arrow", "parquet"] as const) {
    const path = join(folder, `a.${format}`);
    const bad = [{ source: path, error: 'Two columns are named "a". Rename one.' }];
    expect(await readAll({ format, path })).toMatchObject({ rows: [], bad });
  }
});
