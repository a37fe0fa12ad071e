import { mergeColumns } from "../../../data/types/merge.ts";
import type { Columns } from "../../../data/types/model.ts";
import { JobError, messageOf } from "../../../support/errors.ts";
import type { WriteFormat } from "../format.ts";
import type { FileSinkSpec } from "../layout/paths.ts";
import type { SuccessHead, SuccessSummary } from "../layout/success.ts";

const FIX = "or write to another path, or use mode: overwrite.";

/** Says why files of this kind cannot stand beside the earlier ones, if they cannot. */
export function appendProblem(write: FileSinkSpec, earlier: SuccessHead): string | undefined {
  const describe = (format: string, keys: string[] = []) =>
    `${format} files${keys.length > 0 ? ` partitioned by ${keys.join(", ")}` : ""}`;
  const was = describe(earlier.format, earlier.partitionBy);
  const now = describe(write.format, write.partitionBy);
  if (was === now) return undefined;
  return `Cannot append ${now} to ${write.path}, which holds ${was}. Match its format and partitionBy, ${FIX}`;
}

/** The sink's schema after an append. Columns may be added, but a stored type cannot change under its files. */
export function appendedSchema(
  format: WriteFormat,
  write: FileSinkSpec,
  { head: earlier, hasRows }: SuccessSummary,
  added: Columns,
): Columns {
  const refuse = (cause: string) =>
    new JobError(
      "SchemaConflict",
      `Cannot append to ${write.path}: ${cause} Give the column its stored type under "schema", ${FIX}`,
    );
  let merged: Columns;
  try {
    merged = mergeColumns(earlier.schema, added, "write");
  } catch (error) {
    throw refuse(changedColumn(earlier.schema, added) ?? messageOf(error));
  }
  const storesTypes = "encoder" in format && !format.visibleType;
  const changed = storesTypes && hasRows && changedColumn(earlier.schema, merged);
  if (changed) throw refuse(changed);
  return merged;
}

function changedColumn(stored: Columns, next: Columns): string | undefined {
  const types = new Map(next.map(({ name, type }) => [name, type]));
  const column = stored.find(({ name, type }) => type !== "null" && (types.get(name) ?? type) !== type);
  return column && `column "${column.name}" is ${column.type} there and ${types.get(column.name)} here.`;
}
