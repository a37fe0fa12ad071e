import { expect, test } from "vitest";
import { UrlMap } from "./url-map.ts";

test("agrees with a Map as it grows", () => {
  const [map, model] = [new UrlMap(), new Map<string, number>()];
  const [given, expected]: (number | undefined)[][] = [[], []];
  for (let step = 0; step < 60_000; step++) {
    const url = `s3://bucket/東京/${(step * 7919) % 40_000}.jpg`;
    const value = step % 3 === 0 ? 0 : 2 ** 32 - step;
    given!.push(map.get(url), map.set(url, value));
    expected!.push(model.get(url), model.get(url));
    model.set(url, value);
  }
  expect(given).toEqual(expected);
  expect([...model].filter(([url, value]) => map.get(url) !== value)).toEqual([]);
});
