import { expect, test } from "vitest";
import { Blame } from "./crash-attribution.ts";

test("a call is blamed only when it crashes alone, during a search", () => {
  const blame = new Blame(false);
  const [good, bad] = [{ crashes: 0 }, { crashes: 0 }];
  expect([blame.crashed([good, bad]), blame.isSearching]).toEqual([undefined, false]);
  expect([blame.crashed([good, bad]), blame.isSearching]).toEqual([undefined, true]);
  blame.forget(good);
  expect(blame.crashed([bad])).toBe(bad);
  blame.forget(bad);
  expect(blame.isSearching).toBe(false);
});

test("kills that hit different calls blame none", () => {
  const blame = new Blame(true);
  for (let kill = 0; kill < 10; kill++) expect(blame.crashed([{ crashes: 0 }])).toBeUndefined();
  expect(blame.isSearching).toBe(false);
});

test("the halves of a bad batch are blamed at their first crash, for a while", () => {
  const blame = new Blame(true);
  const [batch, half] = [{ crashes: 0 }, { crashes: 0 }];
  blame.suspect([batch]);
  for (const call of [batch, half]) {
    expect(blame.crashed([call])).toBe(call);
    blame.forget(call);
  }
  for (let call = 0; call < 32; call++) blame.acquit();
  expect(blame.isSearching).toBe(false);
});
