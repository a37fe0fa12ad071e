import { expect, test } from "vitest";
import { readSettings } from "./settings.ts";

const valid = {
  name: "a",
  pool: "p",
  slots: { cpu: 1, gpu: 0 },
  driverUrl: "ws://driver:1",
  drainSeconds: 0,
};

test.each([
  [undefined, "x", "HEADRACE_EXECUTOR must hold"],
  ["null", "x", 'no valid "name"'],
  [JSON.stringify({ ...valid, driverUrl: "driver" }), "x", 'no valid "driverUrl"'],
  [JSON.stringify(valid), "", "HEADRACE_TOKEN must hold"],
])("the settings %s are refused", (HEADRACE_EXECUTOR, HEADRACE_TOKEN, message) => {
  expect(() => readSettings({ HEADRACE_EXECUTOR, HEADRACE_TOKEN })).toThrow(message);
});
