import { mergeColumns } from "../../../data/types/merge.ts";
import type { Columns } from "../../../data/types/model.ts";
import { delimiterOf } from "../../../spec/schema/formats.ts";
import { JobError, messageOf } from "../../../support/errors.ts";
import type { WriteFormat } from "../format.ts";
import type { FileSinkSpec } from "../layout/paths.ts";
import { SUCCESS, type SuccessHead, type SuccessSummary } from "../layout/success.ts";

const FIX = "or write to another path, or use mode: overwrite.";

/** Says why files of this kind cannot stand beside the earlier ones, if they cannot. */
export function appendProblem(write: FileSinkSpec, earlier: SuccessHead): string | undefined {
  const describe = (format: string, keys: string[] = []) =>
    `${format} files${keys.length > 0 ? ` partitioned by ${keys.join(", ")}` : ""}`;
  const was = describe(earlier.format, earlier.partitionBy);
  const now = describe(write.format, write.partitionBy);
  const verb = write.mode === "append" ? "append" : "add";
  if (was !== now)
    return `Cannot ${verb} ${now} to ${write.path}, which holds ${was}. Match its format and partitionBy, ${FIX}`;
  if (write.mode === "incremental") return incrementProblem(write, earlier);
  if (!earlier.incremental) return undefined;
  return (
    `${write.path} is an incremental sink, and rows written with mode: ${write.mode} would belong to none of its ` +
    `inputs. Use mode: incremental, ${FIX}`
  );
}

/** The fields that cannot change in an incremental sink, since later runs read and join its files. */
export function sharedFields(
  write: FileSinkSpec,
  format: WriteFormat,
): NonNullable<SuccessHead["incremental"]> {
  return "encoder" in format && format.isText ? fieldsOf(write) : { sourceColumn: write.sourceColumn! };
}

function fieldsOf(write: FileSinkSpec) {
  const { sourceColumn, compression = "none", escapeFormulas = false } = write;
  return { sourceColumn: sourceColumn!, compression, delimiter: delimiterOf(write) ?? ",", escapeFormulas };
}

function incrementProblem(write: FileSinkSpec, { incremental }: SuccessHead): string | undefined {
  if (!incremental) return unheldData(write, SUCCESS);
  const now: Record<string, unknown> = fieldsOf(write);
  const [field, value] = Object.entries(incremental).find(([name, stored]) => stored !== now[name]) ?? [];
  return (
    field &&
    `${write.path} was written with write.${field}: ${JSON.stringify(value)}, which all its files must share. ` +
      "Set that, or write to another path."
  );
}

export function unheldData(write: FileSinkSpec, example: string): string {
  return (
    `${write.path} holds data that no incremental run wrote, such as ${example}, so its inputs are not known. ` +
    "Delete the folder, or choose another path."
  );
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
      `Cannot ${write.mode === "append" ? "append" : "add"} to ${write.path}: ${cause} Give the column its stored type under "schema", ${FIX}`,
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
