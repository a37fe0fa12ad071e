import type { Table } from "apache-arrow";
import type { Columns, Row } from "../../../data/types/model.ts";
import type { ReadStep } from "../../../protocol/plan.ts";
import { JobError } from "../../../support/errors.ts";
import type { SourceItem } from "../../source.ts";
import type { FilePart } from "../format.ts";
import { type HiveValues, isHiveInteger } from "../layout/hive.ts";
import { missingColumn } from "./items.ts";

/** A column whose value comes from a file's name. */
interface Constant {
  name: string;
  type: string;
  value: unknown;
}

export function constantsOf(step: ReadStep, url: string, hive: HiveValues, part: FilePart): Constant[] {
  const types = new Map(part.hive?.map(({ name, type }) => [name, type]));
  const constants = [...new Set([...types.keys(), ...hive.keys()])].map((name): Constant => {
    const text = hive.get(name) ?? null;
    const isInteger = types.get(name) === "int64" && !Object.hasOwn(step.schema, name);
    if (!isInteger || text === null) return { name, type: isInteger ? "int64" : "string", value: text };
    if (!isHiveInteger(text)) {
      throw new JobError(
        "SchemaConflict",
        `Stage "${step.name}": the folders listed first give "${name}" integers, but ${url} gives it "${text}". ` +
          `Set schema: {${name}: string}.`,
      );
    }
    return { name, type: "int64", value: Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text) };
  });
  const { pathColumn } = step.read;
  return pathColumn ? [...constants, { name: pathColumn, type: "string", value: url }] : constants;
}

/** Adds the constants that the file has no column for, and then keeps `read.columns`. */
export async function shapeItem(
  item: SourceItem,
  step: ReadStep,
  url: string,
  constants: Constant[],
  isSparse = false,
): Promise<SourceItem> {
  const { columns: chosen, pathColumn } = step.read;
  if (item.kind === "bad" || (constants.length === 0 && !chosen)) return item;
  // A sparse row may have a key that its neighbours lack, so each such row takes the constants that it needs.
  const own =
    item.kind === "rows"
      ? item.columns.filter(({ type }) => !isSparse || type !== "null")
      : item.table.schema.fields;
  const present = own.map(({ name }) => name);
  if (pathColumn !== undefined && present.includes(pathColumn)) {
    const message = `Stage "${step.name}": ${url} has a column "${pathColumn}" already. Choose another read.pathColumn.`;
    throw new JobError("SchemaConflict", message);
  }
  const added = constants.filter(({ name }) => isSparse || !present.includes(name));
  const wanted = chosen && [...new Set(pathColumn ? [...chosen, pathColumn] : chosen)];
  for (const name of wanted ?? []) {
    if (isSparse || present.includes(name) || added.some((constant) => constant.name === name)) continue;
    if (!Object.hasOwn(step.schema, name)) throw missingColumn(step, url, name, present);
    added.push({ name, type: step.schema[name]!, value: null });
  }
  if (item.kind === "table") return { ...item, table: await shapeTable(item.table, step, added, wanted) };
  return { ...item, ...shapeRows(item.rows, item.columns, added, wanted) };
}

function shapeRows(rows: Row[], own: Columns, added: Constant[], wanted: string[] | undefined) {
  const types = new Map(own.map(({ name, type }) => [name, type]));
  for (const { name, type } of added) if ((types.get(name) ?? "null") === "null") types.set(name, type);
  const columns = [...types].map(([name, type]) => ({ name, type }));
  for (const { name, value } of added) for (const row of rows) row[name] ??= value;
  if (!wanted) return { rows, columns };
  const blank: Row = Object.fromEntries(wanted.map((name) => [name, null]));
  const pick = (row: Row) => {
    const picked = { ...blank };
    for (const name of wanted) if (Object.hasOwn(row, name)) picked[name] = row[name];
    return picked;
  };
  return {
    rows: rows.map(pick),
    columns: wanted.flatMap((name) => columns.find((column) => column.name === name) ?? []),
  };
}

async function shapeTable(table: Table, step: ReadStep, added: Constant[], wanted: string[] | undefined) {
  // A reader of text gives plain rows, and must not wait for Arrow to load.
  const [{ rowsToTable }, { selectColumns, takeRows }, { withColumns }] = await Promise.all([
    import("../../../data/convert/rows.ts"),
    import("../../../data/convert/table.ts"),
    import("../../../data/convert/tensor.ts"),
  ]);
  if (added.length > 0) {
    const row = Object.fromEntries(added.map(({ name, value }) => [name, value]));
    const declared = Object.fromEntries(added.map(({ name, type }) => [name, type]));
    const repeated = takeRows(
      rowsToTable([row], { stage: step.name, declared }),
      new Int32Array(table.numRows),
    );
    table = withColumns(table, Object.fromEntries(added.map(({ name }) => [name, repeated.getChild(name)!])));
  }
  return wanted ? selectColumns(table, wanted) : table;
}
