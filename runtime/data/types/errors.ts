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
export class RepeatedName extends JobError {
  constructor(name: string) {
    super("SchemaConflict", `Two columns are named "${name}". Rename one.`);
  }
}

/** Names a column, or a part of one such as `boxes[].score`, in messages. */
export interface Place {
  stage: string;
  path: string;
  depth: number;
}

export function placeOf(stage: string, column: string): Place {
  return { stage, path: column, depth: 0 };
}

export function inside({ stage, path, depth }: Place, step: string): Place {
  return { stage, path: path + step, depth: depth + 1 };
}

export function describePlace({ stage, path }: Place): string {
  return `${stage ? `Stage "${stage}": column` : "Column"} "${truncate(path, 200)}"`;
}

export function describeConflict(place: Place, a: ColumnType, b: ColumnType): string {
  const [first, second] = [a, b].map((type) => truncate(formatType({ ...type, required: false }), 300));
  return (
    `${describePlace(place)} is ${first} in some rows and ${second} in others. ` +
    `Give it values of one type, or name its type under "schema".`
  );
}

export function describeValue(value: unknown): string {
  const options = { depth: 1, maxArrayLength: 4, maxStringLength: 60, breakLength: Infinity };
  return truncate(inspect(value, options), 160);
}

export function invalidValue(place: Place, row: number, problem: string): ValueError {
  return new ValueError("InvalidValue", `${describePlace(place)} ${problem}`, row);
}

export function doesNotFit(place: Place, type: ColumnType, value: unknown, row: number): ValueError {
  const message =
    `${describePlace(place)} is ${truncate(formatType(type), 300)}, which cannot hold ` +
    `${describeValue(value)} exactly. Change the value, or name another type under "schema".`;
  return new ValueError("SchemaConflict", message, row);
}

/** Runs `action` on the items of lists, and blames the list that holds a bad one. */
export function withinLists<T>(offsets: Int32Array, action: () => T): T {
  try {
    return action();
  } catch (error) {
    if (error instanceof ValueError) error.row = offsets.findIndex((offset) => offset > error.row) - 1;
    throw error;
  }
}
