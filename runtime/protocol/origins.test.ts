import * as fc from "fast-check";
import { expect, test } from "vitest";
import { addToRanges, formatRanges, mergeOrigins, mergeRanges, type Ranges } from "./origins.ts";

test("adding numbers one by one gives the ranges that merging them does", async () => {
  const property = fc.property(fc.array(fc.nat(30)), (numbers) => {
    const ranges: Ranges = [];
    for (const number of numbers) addToRanges(ranges, number);
    expect(ranges).toEqual(mergeRanges(numbers.map((number) => [[number, number]])));
  });
  await fc.assert(property, { seed: 1 });
});

test("a long list of ranges is cut short", () => {
  expect(
    formatRanges(
      [
        [0, 4],
        [7, 7],
        [9, 12],
      ],
      2,
    ),
  ).toBe("0-4,7,…");
});

test("origins merge by source, whatever the source is called", () => {
  expect(mergeOrigins([{ constructor: [[0, 1]] as Ranges }, { a: [[5, 5]] }, { a: [[6, 6]] }])).toEqual({
    constructor: [[0, 1]],
    a: [[5, 6]],
  });
});
