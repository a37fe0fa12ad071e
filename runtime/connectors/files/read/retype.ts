import type { Table } from "apache-arrow";
import { columnValues } from "../../../data/convert/rows.ts";
import { castTable, toTable } from "../../../data/convert/table.ts";
import { withColumns } from "../../../data/convert/tensor.ts";
import { columnsOf } from "../../../data/types/arrow-schema.ts";
import type { Columns } from "../../../data/types/model.ts";

/** Like `castTable`, and also between times of day in seconds and in milliseconds. */
export function retype(table: Table, columns: Columns): Table {
  const own = new Map(columnsOf(table).map(({ name, type }) => [name, type]));
  for (const { name, type } of columns) {
    if ([own.get(name) ?? "", type].sort().join() !== "time<ms>,time<s>") continue;
    const scale = (ticks: number) => (type === "time<ms>" ? ticks * 1000 : ticks / 1000);
    const ticks = columnValues(table, name).map((value) => (value === null ? null : scale(value as number)));
    const scaled = toTable({ [name]: ticks }, { stage: "", declared: { [name]: type } });
    table = withColumns(table, { [name]: scaled.getChild(name)! });
  }
  return castTable(table, columns, "");
}
