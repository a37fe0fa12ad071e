import { expect, test } from "vitest";
import { visibleDevices } from "./launch.ts";

test.each([
  [[0, 1], undefined, "0,1"],
  [[], undefined, ""],
  [[1], "GPU-a, GPU-b", "GPU-b"],
  [[2, 3], "5", "5"],
  [[0], "", ""],
])("GPUs %j of an executor that sees %j are %j", (gpus, visible, devices) => {
  expect(visibleDevices(gpus, visible)).toBe(devices);
});
