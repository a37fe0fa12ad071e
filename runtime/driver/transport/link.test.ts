import { expect, test } from "vitest";
import type { DriverMessage } from "../../protocol/messages.ts";
import { MiB } from "../../support/units.ts";
import { framesOf } from "./link.ts";

test("small messages share a frame and large ones do not, in order", () => {
  const [a, b, c, d, e] = [1, 2, 5 * MiB, 3 * MiB, 3 * MiB + 1].map((length): DriverMessage => ({
    kind: "abort",
    attempt: "x".repeat(length),
  }));
  const frames = [...framesOf([a!, b!, c!, d!, e!, a!])];
  expect(frames.map((frame) => JSON.parse(frame))).toEqual([[a, b], [c], [d], [e, a]]);
  expect([...framesOf([])]).toEqual([]);
});
