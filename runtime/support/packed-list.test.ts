import * as fc from "fast-check";
import { expect, test } from "vitest";
import { PackedList } from "./packed-list.ts";

test("gives back what was pushed, by index, in order and when drained", async () => {
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("a\nb", "\ud800", "\u2028"));
  const item = fc.record({ text, padding: fc.nat(60_000).map((length) => "x".repeat(length)) });
  const property = fc.property(fc.array(item, { maxLength: 30, size: "max" }), (items) => {
    const list = new PackedList<(typeof items)[number]>();
    for (const [index, one] of items.entries()) {
      list.push(one);
      expect([list.length, list.at(index), list.at(index >> 1)]).toEqual([index + 1, one, items[index >> 1]]);
    }
    expect([list.at(-1), list.at(items.length)]).toEqual([undefined, undefined]);
    expect([...list]).toEqual(items);
    expect([...list.drain()]).toEqual(items);
    expect([list.length, [...list]]).toEqual([0, []]);
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});
