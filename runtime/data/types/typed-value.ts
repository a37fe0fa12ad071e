import { count } from "../../support/units.ts";
import type { ColumnType } from "./column-type.ts";
import { ticksIn } from "./scalars.ts";

/**
 * A value with a type that its form in a row would not give it, such as Python's `timedelta`, which is a count
 * there. It goes to a table or back to Python, and no JavaScript function sees one.
 */
export class TypedValue {
  /** In the form that a value of `type` has in a row. */
  readonly value: unknown;
  readonly #type: ColumnType;
  readonly #text: string | undefined;

  /** `text` stands for the value in a column of strings. */
  constructor(value: unknown, type: ColumnType, text?: string) {
    this.value = value;
    this.#type = type;
    this.#text = text;
  }

  get type(): ColumnType {
    return this.#type;
  }

  /** The value to store as `target`. Where that would change its meaning it is `this`, which no type holds. */
  as(target: ColumnType): unknown {
    const [value, type] = [this.value, this.#type];
    if (target.kind === "dictionary") return this.as(target.value);
    if (target.kind === "string" && this.#text !== undefined) return this.#text;
    if (typeof value !== "bigint" || !("unit" in type || type.kind === "date")) return value;
    if (type.kind !== target.kind) return this;
    return "unit" in type && "unit" in target ? (ticksIn(value, type.unit, target.unit) ?? this) : value;
  }

  /** For people to read, as in a dead letter. */
  toJSON(): unknown {
    const { value } = this;
    if (ArrayBuffer.isView(value)) return this.#text ?? `<${count(value.byteLength, "byte")}>`;
    return value instanceof Date ? value.toJSON() : value;
  }
}
