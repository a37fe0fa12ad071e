import { inspect } from "node:util";
import { JobError, truncate } from "../../support/errors.ts";
import { type ColumnType, formatType } from "./column-type.ts";

/** A value that cannot be stored. `row` is its index among the rows that were given. */
export class ValueError extends JobError {
  row: number;

  constructor(reason: "SchemaConflict" | "InvalidValue", message: string, row: number) {
    super(reason, message);
    this.row = row;
  }
}

/** Arrow allows two columns, or two members of a struct, of one name. A row could hold only one of them. */
export class DuplicateNameError extends JobError {
  constructor(name: string) {
    super("SchemaConflict", `Two columns are named "${name}". Rename one.`);
  }
}

/** Names a column, or a part of one such as `boxes[].score`, in messages. */
export interface FieldPath {
  stage: string;
  path: string;
  depth: number;
}

export function fieldPath(stage: string, column: string): FieldPath {
  return { stage, path: column, depth: 0 };
}

export function inside({ stage, path, depth }: FieldPath, step: string): FieldPath {
  return { stage, path: path + step, depth: depth + 1 };
}

function describeField({ stage, path }: FieldPath): string {
  return `${stage ? `Stage "${stage}": column` : "Column"} "${truncate(path, 200)}"`;
}

export function describeConflict(where: FieldPath, a: ColumnType, b: ColumnType): string {
  const [first, second] = [a, b].map((type) => truncate(formatType({ ...type, required: false }), 300));
  return (
    `${describeField(where)} is ${first} in some rows and ${second} in others. ` +
    `Give it values of one type, or name its type under "schema".`
  );
}

export function describeValue(value: unknown): string {
  const options = { depth: 1, maxArrayLength: 4, maxStringLength: 60, breakLength: Infinity };
  return truncate(inspect(value, options), 160);
}

export function invalidValue(where: FieldPath, row: number, problem: string): ValueError {
  return new ValueError("InvalidValue", `${describeField(where)} ${problem}`, row);
}

export function doesNotFit(where: FieldPath, type: ColumnType, value: unknown, row: number): ValueError {
  const message =
    `${describeField(where)} is ${truncate(formatType(type), 300)}, which cannot hold ` +
    `${describeValue(value)} exactly. Change the value, or name another type under "schema".`;
  return new ValueError("SchemaConflict", message, row);
}

/** Runs `action` on values that were taken out of rows. `rowOf` gives an error the row that its value came from. */
export function withinRows<T>(rowOf: (index: number) => number, action: () => T): T {
  try {
    return action();
  } catch (error) {
    if (error instanceof ValueError) error.row = rowOf(error.row);
    throw error;
  }
}

/** Like `withinRows`, for the items of lists that start at `offsets`. */
export function withinLists<T>(offsets: Int32Array, action: () => T): T {
  return withinRows((item) => offsets.findIndex((offset) => offset > item) - 1, action);
}
