import type { Table } from "apache-arrow";
import { expect, test } from "vitest";
import { openBuiltin } from "../../test/support/models/builtins.ts";
import { rowsToTable, tableToRows } from "../data/convert/rows.ts";
import { concatTables, sliceTable } from "../data/convert/table.ts";
import { columnsOf } from "../data/types/arrow-schema.ts";
import { tensor } from "../data/types/tensor.ts";
import { BUILTINS } from "../spec/builtins/catalog.ts";
import { loadBuiltin } from "./load.ts";

const rowOf = (id: number) => ({ id, name: `n${id}`, image: tensor(Uint8Array.of(id, id), [2, 1]) });
const parts = [[0, 1], [2]].map((ids) => rowsToTable(ids.map(rowOf), { stage: "input" }));
const table = sliceTable(concatTables(parts, "input"), 1, 3);

test.each([
  { name: "select", columns: ["image", "id"], expected: { image: "image", id: "id" } },
  { name: "drop", columns: ["name"], expected: { id: "id", image: "image" } },
  {
    name: "rename",
    columns: { id: "name", name: "id", image: "x" },
    expected: { name: "id", id: "name", x: "image" },
  },
])("$name keeps the values and types of a sliced table", async ({ name, columns, expected }) => {
  const result = (await openBuiltin(name, { columns })).call(table) as Table;
  const sources = Object.entries(expected);
  const typeOf = (column: string) => columnsOf(table).find((each) => each.name === column)!.type;
  expect(columnsOf(result)).toEqual(sources.map(([to, from]) => ({ name: to, type: typeOf(from) })));
  expect(tableToRows(result)).toEqual(
    tableToRows(table).map((row) => Object.fromEntries(sources.map(([to, from]) => [to, row[from]]))),
  );
});

test.each([
  { name: "select", columns: ["nme"], message: /no column "nme".*"id", "name", "image".*with.columns/ },
  { name: "drop", columns: ["id", "name", "image"], message: /At least one must remain/ },
  { name: "rename", columns: { id: "name" }, message: /already a column "name"/ },
])("$name explains a mistake", async ({ name, columns, message }) => {
  await expect((await openBuiltin(name, { columns })).mapBatch([rowOf(1)])).rejects.toThrow(message);
});

test("every built-in in the catalog loads, and no other name does", async () => {
  for (const name of Object.keys(BUILTINS)) expect(await loadBuiltin(name)).toHaveProperty("call");
  await expect(loadBuiltin("constructor")).rejects.toThrow(/no built-in stage "constructor".*image.decode/);
});
