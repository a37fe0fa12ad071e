import { expect, test } from "vitest";
import { chaosRun, cleanRun } from "../chaos/chaos.ts";

test("killed workers, executors and drivers and lost partitions leave the rows of a clean run", async () => {
  const chaos = { ids: 700 };
  const expected = await cleanRun(chaos);
  const { rows, faults } = await chaosRun(chaos, 1, 10);
  expect(new Set(faults)).toEqual(new Set(["worker", "executor", "driver", "partitions", "damage"]));
  expect(Object.values(expected).every((lines) => lines.length > 0)).toBe(true);
  expect(rows).toEqual(expected);
});
