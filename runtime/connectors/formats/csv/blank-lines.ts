import type { Table } from "apache-arrow";
import type { Columns } from "../../../data/types/model.ts";
import { countWarning } from "../../../support/warnings.ts";
import { quotesLoneNull } from "./write.ts";

/** Counts the rows of a table that become blank lines in a CSV file. */
export function countBlankLines(table: Table, columns: Columns, stage: string): void {
  if (columns.length !== 1 || quotesLoneNull(columns[0]!.type)) return;
  const count = table.getChildAt(0)!.nullCount;
  const message =
    "of one null column written as a blank line, which pandas and pyarrow skip by default. " +
    "Add a column, or turn that off when you read the files.";
  if (count > 0) countWarning({ stage, count, unit: "row", message });
}
