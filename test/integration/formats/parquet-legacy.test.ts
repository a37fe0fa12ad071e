import { afterAll, expect, test } from "vitest";
import { folderWith, python, readAll, removeFolders } from "../../support/data/formats.ts";
import { countedWarnings } from "../../support/models/builtins.ts";

afterAll(removeFolders);

const folder = folderWith();
python(
  folder,
  `
import json, pyarrow as pa, pyarrow.parquet as pq
from datetime import datetime
def write(name, values, type, **options):
    table = pa.table({"id": range(len(values)), "t": pa.array(values, type)})
    pq.write_table(table, name, use_deprecated_int96_timestamps=True, **options)
write("far.parquet", [datetime(9999, 12, 31), None, datetime(1, 1, 1, 0, 0, 1)], pa.timestamp("us"), store_schema=False)
write("near.parquet", [1_500_000_000_000_000_007, None, -1_000_000], pa.timestamp("ns"), store_schema=False, use_dictionary=False)
write("zoned.parquet", [0, None], pa.timestamp("ns", "UTC"))
for file, name in [("named", "doc_id"), ("unnamed", None)]:
    index = {"kind": "range", "name": name, "start": 100, "stop": 102, "step": 1}
    table = pa.table({"a": [1, 2]}).replace_schema_metadata({"pandas": json.dumps({"index_columns": [index]})})
    pq.write_table(table, f"{file}.parquet")
`,
);
const read = (name: string, schema = {}) =>
  readAll({ format: "parquet", path: `${folder}/${name}.parquet` }, { schema });
const timesIn = async (name: string, schema = {}) => {
  const { tables, types, rows } = await read(name, schema);
  const ticks = tables.flatMap((table) => [...table.getChild("t")!.data[0]!.values] as bigint[]);
  return [types.t, rows.map(({ t }, at) => t && ticks[at])];
};

test("INT96 times keep their nanoseconds, nulls and zone", async () => {
  expect(await timesIn("near")).toEqual(["timestamp<ns>", [1_500_000_000_000_000_007n, null, -1_000_000n]]);
  expect(await timesIn("zoned")).toEqual(["timestamp<ns,UTC>", [0n, null]]);
  await expect(read("near", { t: "timestamp<us>" })).rejects.toThrow("has nanoseconds");
});

test("INT96 times beyond the range of nanoseconds are refused, with the schema that reads them", async () => {
  await expect(read("far")).rejects.toThrow(/far.parquet has a time in the year 9999.*"t": "timestamp<us>"/);
  const micros = (time: string) => 1000n * BigInt(Date.parse(time));
  expect(await timesIn("far", { t: "timestamp<us>" })).toEqual([
    "timestamp<us>",
    [micros("9999-12-31T00:00:00Z"), null, micros("0001-01-01T00:00:01Z")],
  ]);
});

test("a named pandas index that is not a column is counted", async () => {
  countedWarnings();
  for (const name of ["named", "unnamed"]) await read(name);
  expect(countedWarnings()).toEqual([
    expect.stringMatching(/^1 file with a named pandas index.*\/named.parquet/),
  ]);
});
