import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { tempDir } from "../../test/support/jobs.ts";
import { planJob } from "../plan/planner.ts";
import { jobSpecSchema } from "../spec/schema/job.ts";
import { GiB } from "../support/units.ts";
import { openCodeFolder } from "./code-folder.ts";
import { jobEnvironment } from "./launch.ts";
import { listedDevices, placeLocally, type SlotOptions } from "./slots.ts";

function specOf(middle: object[], more = {}) {
  const stages = [
    { name: "r", read: { format: "range", count: 1 } },
    ...middle.map((stage, index) => ({ name: `s${index}`, map: { module: "f.ts" }, ...stage })),
    { name: "w", write: { format: "jsonl", path: "out" } },
  ];
  return jobSpecSchema.parse({ stages, ...more });
}

function place(middle: object[], options: SlotOptions = {}, devices: string[] = [], more = {}) {
  const spec = specOf(middle, more);
  return placeLocally(
    spec,
    planJob(spec, { baseDir: "/", bufferLimit: GiB }),
    { cpus: 4, memory: 8 * GiB, devices },
    options,
  );
}

const gpus = (...shares: number[]) => shares.map((gpu) => ({ resources: { gpu } }));

describe("local slots", () => {
  test.each([
    [[], 0],
    [[0.5, 0.5], 1],
    [[1, 1], 2],
    [[0.6, 0.6, 0.6, 2], 5],
  ])("with no device, stages of %j GPUs get %d logical slots", (shares, slots) => {
    const { pool, notice, executors } = place(gpus(...shares));
    expect(pool.slots).toMatchObject({ cpu: 4, gpu: slots });
    expect(executors[0]!.devices).toBeUndefined();
    expect(notice).toEqual(slots ? expect.stringContaining(`using ${slots} logical GPU slot`) : undefined);
  });

  test("visible devices are used, and are not made up for", () => {
    expect(place(gpus(1), {}, ["3", "5"])).toMatchObject({
      executors: [{ devices: ["3", "5"] }],
      notice: expect.stringContaining("2 visible"),
    });
    expect(() => place(gpus(1, 1), {}, ["0"])).toThrow(/"gpu: 0.5" on each, or raise --gpus/);
  });

  test("executors split the slots, and more slots than devices go round them", () => {
    const { executors, pool } = place(gpus(1), { cpus: 5, gpus: 3, executors: 2 }, ["a", "b"]);
    expect(executors).toMatchObject([
      { slots: { cpu: 3, gpu: 2, memory: 4 * GiB }, devices: ["a", "b"] },
      { slots: { cpu: 2, gpu: 1, memory: 4 * GiB }, devices: ["a"] },
    ]);
    expect(pool).toMatchObject({ name: "local", min: 2, max: 2 });
  });

  test("a split that leaves no room for a stage is refused", () => {
    expect(() => place([{ resources: { cpu: 3 } }], { executors: 2 })).toThrow(
      /raise --cpus or lower --executors/,
    );
    expect(() => place([], { cpus: 2, executors: 3 })).toThrow(/2 CPUs cannot be split among 3 executors/);
  });

  test("one pool stands in for the named ones, with their custom resources", () => {
    const executors = [{ name: "far", replicas: { max: 2 }, slots: { custom: { db: 3 } } }];
    const { plan, pool } = place([{ pool: "far", resources: { custom: { db: 1, other: 2 } } }], {}, [], {
      executors,
    });
    expect(plan.stages.flatMap((stage) => stage.pool ?? [])).toEqual([]);
    expect(pool.slots.custom).toEqual({ db: 6, other: 2 });
  });
});

test.each([
  ["", []],
  ["-1", []],
  ["1, 0", ["1", "0"]],
  ["GPU-8f,-1,2", ["GPU-8f"]],
])("CUDA_VISIBLE_DEVICES=%j shows %j", (list, devices) => {
  expect(listedDevices(list)).toEqual(devices);
});

test("spec.env expands references, and leaves valueFrom to the caller's environment", () => {
  const env = [
    { name: "HEADRACE_TEST_A", value: "$(BASE)/a" },
    { name: "HEADRACE_TEST_B", value: "$(HEADRACE_TEST_A) $(NONE) $$(BASE)" },
    { name: "HEADRACE_TEST_C", valueFrom: { secretKeyRef: {} } },
  ];
  const variables = jobEnvironment(specOf([], { env }), { BASE: "/b" });
  expect(variables).toEqual({ HEADRACE_TEST_A: "/b/a", HEADRACE_TEST_B: "/b/a $(NONE) $(BASE)" });
});

test("inline code is laid over the manifest's folder, which stays as it was", () => {
  const dir = tempDir({ "lib/f.ts": "on disk", "lib/g.ts": "beside", "data/a.txt": "data" });
  const { path, remove } = openCodeFolder({ code: { files: { "lib/f.ts": "inline" } } }, dir);
  const texts = (root: string) =>
    ["lib/f.ts", "lib/g.ts", "data/a.txt"].map((file) => readFileSync(join(root, file), "utf8"));
  expect(texts(path)).toEqual(["inline", "beside", "data"]);
  remove();
  expect(existsSync(path)).toBe(false);
  expect(texts(dir)).toEqual(["on disk", "beside", "data"]);
});
