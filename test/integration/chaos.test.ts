import { beforeAll, expect, test } from "vitest";
import { chaosRun, cleanRun, type Rows } from "../chaos/chaos.ts";

const ids = 500;
let expected: Rows;

beforeAll(async () => {
  expected = await cleanRun({ ids });
  expect(Object.values(expected).every((lines) => lines.length > 0)).toBe(true);
});

test.each([
  { transport: "s3", kinds: ["worker", "executor", "driver", "partitions", "damage"] },
  { transport: "direct", kinds: ["worker", "executor", "driver", "partitions", "drain"] },
] as const)(
  "killed processes and lost partitions leave the rows of a clean run, on $transport",
  async ({ transport, kinds }) => {
    const { rows, faults } = await chaosRun({ ids, transport }, 1, 6);
    expect(new Set(faults)).toEqual(new Set(kinds));
    expect(rows).toEqual(expected);
  },
);
