import { expect, test } from "vitest";
import { rowsToTable, tableToRows } from "../../data/convert/rows.ts";
import type { Row } from "../../data/types/model.ts";
import { type GoodItem, SourceHistory } from "./source-history.ts";

function itemsOf(values: unknown[], size: number, asTables = false): GoodItem[] {
  return Array.from({ length: Math.ceil(values.length / size) }, (_, at) => {
    const rows: Row[] = values.slice(at * size, (at + 1) * size).map((value) => ({ value }));
    const runs = [{ source: "s", row: at * size + 1, count: rows.length }];
    return asTables
      ? { kind: "table", table: rowsToTable(rows, { stage: "s" }), runs }
      : { kind: "rows", rows, columns: [], runs };
  });
}

/** Reads `first` as far as `rows`, and gives the values of a second read by another worker. */
function readAgain(first: GoodItem[], rows: number, second: GoodItem[]): unknown[] {
  const earlier = new SourceHistory([]);
  for (const item of first) earlier.order(item);
  const later = new SourceHistory([earlier.report(rows >> 1)!, earlier.report(rows) ?? ""]);
  const items = second.flatMap((item) => later.order(item));
  later.checkComplete();
  return items
    .flatMap((item) => (item.kind === "rows" ? item.rows : tableToRows(item.table)))
    .map(({ value }) => value);
}

test("rows that come in another order take their first places, equal ones too", () => {
  const [first, second] = [itemsOf("abacde".split(""), 4), itemsOf("edcaab".split(""), 2)];
  expect(readAgain(first, 4, second).join("")).toBe("abaced");
});

test("tables may come in another order, but must hold the same rows", () => {
  const first = itemsOf("abcdef".split(""), 2, true);
  expect(readAgain(first, 3, first.toReversed()).join("")).toBe("abcdef");
  expect(() => readAgain(first, 3, itemsOf("bacdef".split(""), 2, true))).toThrow("other rows");
});

test.each([
  [1, "1"],
  [null, undefined],
  [["a", "b"], ["ab"]],
  [{ a: [] }, { a: [[]] }],
  ["x".repeat(999) + "a", "x".repeat(999) + "b"],
  [Buffer.from("a"), Buffer.from("b")],
  [new Date(1), new Date(2)],
  [new URL("http://a.test"), new URL("http://b.test")],
])("a row whose value has changed is missed: %#", (before, after) => {
  expect(readAgain(itemsOf([0, before], 1), 2, itemsOf([before, 0], 1))).toEqual([0, before]);
  expect(() => readAgain(itemsOf([0, before], 1), 2, itemsOf([0, after], 1))).toThrow("other rows");
});

test("remembering a row uses up no iterator in it, and ends where it contains itself", () => {
  const tree = { children: [] as object[] };
  for (let at = 0; at < 5; at++) tree.children.push({ parent: tree });
  const words = ["a", "b"].values();
  new SourceHistory([]).order(itemsOf([words, tree], 2)[0]!);
  expect([...words]).toEqual(["a", "b"]);
});

test("a long split costs little more than its first 100,000 rows, and must then keep its order", () => {
  const values = Array.from({ length: 150_000 }, (_, at) => at);
  const history = new SourceHistory([]);
  for (const item of itemsOf(values, 1000)) history.order(item);
  expect(history.report(Infinity)!.length).toBeLessThan(1.1e6);
  expect(readAgain(itemsOf(values, 1000), 140_000, itemsOf(values, 1000))).toEqual(values);
  expect(readAgain(itemsOf(values, 1000), 500, itemsOf(values.toReversed(), 1000)).length).toBe(
    values.length,
  );
  expect(() => readAgain(itemsOf(values, 1000), 140_000, itemsOf(values.toReversed(), 1000))).toThrow(
    "other rows",
  );
});
