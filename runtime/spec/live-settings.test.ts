import { expect, test } from "vitest";
import { withLiveSettings } from "./live-settings.ts";
import { jobSpecSchema } from "./schema/job.ts";

const read = { name: "in", read: { format: "range", count: 1 } };
const model = { name: "model", map: { module: "model.py" } };
const specOf = (...stages: object[]) => jobSpecSchema.parse({ stages });

test("live settings are set, changed and removed, and nothing else follows the edit", () => {
  const pinned = specOf({ ...read, retries: 2 }, { ...model, retries: 1, timeoutSeconds: 5 });
  const settings = { retries: 3, concurrency: 4, instances: { max: 2 }, onError: { action: "skip" } };
  const edited = specOf(
    { ...read, name: "renamed" },
    { ...model, ...settings, map: { module: "other.py" }, resources: { gpu: 1 } },
  );
  expect(withLiveSettings(pinned, edited)).toStrictEqual(
    specOf({ ...read, retries: 2 }, { ...model, ...settings }),
  );
});
