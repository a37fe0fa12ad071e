import { expect, test } from "vitest";
import { MiB } from "../support/units.ts";
import { Window } from "./window.ts";

test.each([
  { calls: "trivial rows", concurrency: 1, seconds: 0, bytes: 0, size: 1024 },
  { calls: "rows of a millisecond", concurrency: 1, seconds: 0.001, bytes: 100, size: 20 },
  { calls: "quick, large rows", concurrency: 1, seconds: 0.000_01, bytes: MiB, size: 16 },
  { calls: "a model's batches", concurrency: 1, seconds: 0.05, bytes: 100 * MiB, size: 2 },
  { calls: "slow async calls", concurrency: 2000, seconds: 1, bytes: 100, size: 4000 },
])("the window for $calls settles at $size", ({ concurrency, seconds, bytes, size }) => {
  const window = new Window(concurrency);
  for (let call = 0; call < 2000; call++) window.observe(seconds, bytes);
  expect(window.size).toBe(size);
});

test("the window grows by one call at a time, and shrinks at once", () => {
  const window = new Window(1);
  for (let call = 0; call < 100; call++) window.observe(0, 0);
  expect(window.size).toBe(102);
  window.observe(0, 256 * MiB);
  expect(window.size).toBe(2);
});
