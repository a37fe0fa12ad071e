import { expect, test } from "vitest";
import type { JobStatus } from "../../runtime/spec/schema/status.ts";
import { jobResource, LINEAGE } from "../../test/support/operator.ts";
import { restartOptions } from "./restart-options.ts";

const asked = { onChange: "redo", fresh: true } as const;
const optionsOf = (status: JobStatus, succeededIn?: number) =>
  restartOptions({ ...jobResource({ onChange: "keep" }), status }, asked, succeededIn);

test.each([
  {
    when: "it was reported before this restart",
    restart: { count: 1, lastSuccess: 0 },
    succeededIn: 0,
    is: "runAgain",
  },
  {
    when: "a later restart reported it",
    restart: { count: 2, lastSuccess: 1 },
    succeededIn: 0,
    is: "runAgain",
  },
  { when: "it is this restart's own", restart: { count: 1, lastSuccess: 0 }, succeededIn: 1, is: "report" },
  { when: "the job failed or was retried just then", restart: { count: 1 }, succeededIn: 0, is: "report" },
])("a success in the journal means $is if $when", ({ restart, succeededIn, is }) => {
  expect(optionsOf({ restart }, succeededIn).whenFinished).toBe(is);
});

test("a retry's options hold until a driver has acted on them", () => {
  const restart = { count: 1 };
  const spent = { onChange: "keep", fresh: undefined };
  expect(optionsOf({ restart })).toMatchObject(asked);
  expect(optionsOf({ restart, lineage: LINEAGE })).toMatchObject(spent);
  expect(optionsOf({ restart }, 1)).toMatchObject(spent);
});
