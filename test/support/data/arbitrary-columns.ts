import * as fc from "fast-check";
import { formatType, parseType } from "../../../runtime/data/types/column-type.ts";
import type { Columns, Row } from "../../../runtime/data/types/model.ts";
import { text, VALUE_TABLE } from "./value-table.ts";

/** A type string, and the values that rows show for it. */
export interface Typed {
  type: string;
  value: fc.Arbitrary<unknown>;
}

const few = { maxLength: 3 };

export const names = fc.constantFrom("a", "b", "c d", "", 'é,<>:"', "__proto__", "toString");

const SCALARS: Typed[] = Object.entries(VALUE_TABLE).map(([type, { edges, others }]) => ({
  type,
  value: fc.oneof(fc.constantFrom(...edges), others ?? fc.constantFrom(...edges)),
}));

export function orNull(value: fc.Arbitrary<unknown>): fc.Arbitrary<unknown> {
  return fc.option(value, { freq: 4 });
}

export function recordOf(members: [string, Typed][]): fc.Arbitrary<Record<string, unknown>> {
  return fc
    .tuple(...members.map(([, { value }]) => value))
    .map((values) => Object.fromEntries(members.map(([name], at) => [name, values[at]])));
}

function nullable({ type, value }: Typed): Typed {
  return { type, value: orNull(value) };
}

export function membersOf(typed: fc.Arbitrary<Typed>): fc.Arbitrary<[string, Typed][]> {
  return fc.uniqueArray(fc.tuple(names, typed), { ...few, minLength: 1, selector: ([name]) => name });
}

function typed(depth: number): fc.Arbitrary<Typed> {
  const scalar = fc.constantFrom(...SCALARS);
  if (depth === 0) return scalar;
  const inner = typed(depth - 1);
  const member = fc.oneof(
    inner.map(nullable),
    inner.map(({ type, value }) => ({ type: `${type} not null`, value })),
  );
  return fc.oneof(
    { arbitrary: scalar, weight: 4 },
    member.map(({ type, value }) => ({ type: `list<${type}>`, value: fc.array(value, few) })),
    member.map(({ type, value }) => ({ type: `large_list<${type}>`, value: fc.array(value, few) })),
    member.map(({ type, value }) => ({ type: `fixed_list<${type},2>`, value: fc.tuple(value, value) })),
    member.map(({ type, value }) => ({
      type: `map<string,${type}>`,
      value: fc.array(fc.tuple(text, value), few).map((entries) => new Map(entries)),
    })),
    membersOf(member).map((members) => ({
      type: `struct<${members.map(([name, { type }]) => `${JSON.stringify(name)}:${type}`).join(", ")}>`,
      value: recordOf(members),
    })),
  );
}

export const anyType = typed(2).map(({ type, value }) => ({ type: formatType(parseType(type)), value }));

/** Columns of any types, and rows that fit them. */
export const anyRows = membersOf(anyType.map(nullable)).chain((members) =>
  fc.record({
    columns: fc.constant(members.map(([name, { type }]) => ({ name, type }))),
    rows: fc.array(recordOf(members), { minLength: 1, maxLength: 20, size: "max" }),
  }),
);

export interface Sample {
  columns: Columns;
  rows: Row[];
}

/** The ways to hold a value, and one of each. */
const HOLDERS: [type: (inner: string) => string, hold: (value: unknown, next: unknown) => unknown][] = [
  [(inner) => inner, (value) => value],
  [(inner) => `list<${inner}>`, (value, next) => (value === null ? [] : [value, next])],
  [(inner) => `fixed_list<${inner},2>`, (value, next) => [value, next]],
  [(inner) => `struct<a:${inner}>`, (a) => ({ a })],
  // JavaScript would sort these keys in an object.
  [
    (inner) => `map<string,${inner}>`,
    (value, next) =>
      new Map(
        value === null
          ? []
          : [
              ["2", value],
              ["1", next],
            ],
      ),
  ],
];

/** Types whose trouble lies in the holder. */
const HOLDER_VALUES: Record<string, unknown[]> = {
  null: [null],
  "list<null>": [[], [null]],
  "struct<>": [{}],
  "large_list<float32 not null>": [[Number.NaN, -0], []],
  "fixed_list<fixed_list<int8,1>,2>": [[[1], [2]]],
  "map<int64,string>": [new Map([[2n ** 62n, "a"]]), new Map()],
  "map<date32,bool>": [new Map([[new Date(0), true]])],
  "map<struct<a:int8>,int8>": [new Map([[{ a: 1 }, 2]]), new Map()],
};

/** A column, named for its type, of each type in the table, alone and in each holder. It has every edge and a null. */
export function everyEdge(): Sample {
  const held = Object.entries(VALUE_TABLE).flatMap(([inner, { edges }]) =>
    HOLDERS.map(([typeOf, hold]) => {
      const values = [...edges, null].map((value, at) => hold(value, edges[(at + 1) % edges.length]));
      return [typeOf(inner), values] as const;
    }),
  );
  const all = [...held, ...Object.entries(HOLDER_VALUES)].map(
    ([type, values]) => [type, [...values, null]] as const,
  );
  const length = Math.max(...all.map(([, values]) => values.length));
  return {
    columns: all.map(([type]) => ({ name: type, type })),
    rows: Array.from({ length }, (_, row) =>
      Object.fromEntries(all.map(([type, values]) => [type, values[row % values.length]])),
    ),
  };
}
