import { expect, test } from "vitest";
import type { Plan } from "../../protocol/plan.ts";
import { jobSpecSchema } from "../../spec/schema/job.ts";
import { MiB } from "../../support/units.ts";
import { planJob } from "../planner.ts";
import { resumedPlan } from "./resume.ts";
import { withSettings } from "./settings.ts";

const chat = { use: "llm.chat", with: { url: "http://127.0.0.1/v1", model: "any", requestsPerMinute: 60 } };

function planOf(a: object, b: object = {}) {
  const stages = [
    { name: "r", read: { format: "range", count: 9 } },
    { name: "a", map: { module: "f.ts" }, ...a },
    { name: "b", map: { module: "f.ts" }, ...b },
    { name: "w", write: { format: "jsonl", path: "out" } },
  ];
  return planJob(jobSpecSchema.parse({ stages }), { baseDir: "/", bufferLimit: 64 * MiB });
}

const hostOf = ({ stages }: Plan, step: string) =>
  stages.find(({ steps }) => steps.some(({ name }) => name === step))!;
const stepOf = (plan: Plan, step: string) => hostOf(plan, step).steps.find(({ name }) => name === step)!;

test("settings are set and removed, and the rest of the edit is left out", () => {
  const running = planOf({ timeoutSeconds: 5, onError: { action: "skip" } });
  const edited = planOf({ retries: 2, map: { module: "other.ts", with: { n: 1 } }, resources: { cpu: 2 } });
  expect(withSettings(running, edited)).toEqual(planOf({ retries: 2 }));
});

test.each([withSettings, resumedPlan])("in $name, fused stages are held to their lowest max", (edit) => {
  const plan = edit(planOf({}), planOf({ instances: { min: 4, max: 8 } }, { instances: { max: 2 } }));
  expect(hostOf(plan, "a")).toMatchObject({ name: "r+a+b+w", instances: { min: 2, max: 2 } });
});

test("an allowance is shared out among the new number of instances", () => {
  const plan = withSettings(planOf({ map: chat }), planOf({ map: chat, instances: { max: 4 } }));
  expect(hostOf(plan, "a").instances).toEqual({ min: 1, max: 4 });
  expect(stepOf(plan, "a")).toMatchObject({ args: { requestsPerMinute: 15 } });
});

test("a plan that lacks a running stage is refused", () => {
  expect(() => withSettings(planOf({}), planOf({ name: "c" }))).toThrow('has a map stage "a"');
});
