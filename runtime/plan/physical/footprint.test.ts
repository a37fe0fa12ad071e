import { describe, expect, test } from "vitest";
import type { Pool } from "../../protocol/plan.ts";
import { API_VERSION, jobSchema, type JobSpecInput, KIND } from "../../spec/schema/job.ts";
import { GiB, MiB } from "../../support/units.ts";
import { planJob } from "../planner.ts";
import { describeFootprint } from "./describe.ts";
import { estimateFootprint } from "./footprint.ts";

type Stage = JobSpecInput["stages"][number];

const READ: Stage = { name: "read", read: { format: "parquet", path: "/in" } };
const SAVE: Stage = { name: "save", write: { format: "parquet", path: "/out" } };

function model(more: Partial<Stage> = {}, module = "model.ts"): Stage {
  return { name: "model", mapBatches: { module, export: "run" }, resources: { gpu: 1 }, ...more };
}

function pool(name: string, cpu: number, gpu: number, max = 1, memory = 64 * GiB): Pool {
  return { name, min: 0, max, slots: { cpu, gpu, memory, custom: {} } };
}

function planOf(stages: Stage[], more: Partial<JobSpecInput> = {}) {
  const job = jobSchema.parse({
    apiVersion: API_VERSION,
    kind: KIND,
    metadata: { name: "job" },
    spec: { stages, ...more },
  });
  return planJob(job.spec, { baseDir: "/", bufferLimit: GiB });
}

function workersOf(stages: Stage[], pools: Pool[]): Record<string, number>[] {
  return estimateFootprint(planOf(stages), pools).executors.map((executor) => ({
    ...Object.fromEntries(executor.stages.map(({ stage, count }) => [stage.name, count])),
    idle: executor.idle.count,
  }));
}

describe("the workers that are counted", () => {
  test("fill the slots for each stage, since paused tasks keep theirs", () => {
    expect(workersOf([READ, model({ resources: { gpu: 0.25 } }), SAVE], [pool("local", 3, 1)])).toEqual([
      { read: 3, model: 4, save: 3, idle: 0 },
    ]);
  });

  test("keep off a GPU pod that has no CPU to spare", () => {
    expect(workersOf([READ, model(), SAVE], [pool("cpu", 2, 0), pool("gpu", 1, 1)])).toEqual([
      { read: 2, save: 2, idle: 0 },
      { model: 1, idle: 1 },
    ]);
  });

  test("stay within instances.max over all executors", () => {
    const total = (max: number) =>
      estimateFootprint(
        planOf([READ, model({ instances: { max }, resources: { gpu: 1, memory: "5Gi" } }), SAVE]),
        [pool("all", 2, 1, 8)],
      ).bytes;
    expect([total(3) - total(1), total(20) - total(8)]).toEqual([10 * GiB, 0]);
  });
});

describe("the estimate", () => {
  const pools = [pool("local", 2, 1)];
  const bytesOf = (stages: Stage[], more?: Partial<JobSpecInput>) =>
    estimateFootprint(planOf(stages, more), pools).bytes;

  test("is the sum of its parts", () => {
    const { bytes, driverBytes, executors } = estimateFootprint(
      planOf([READ, model(), SAVE], { storage: { transport: "direct" } }),
      pools,
    );
    expect(bytes).toBe(driverBytes + executors[0]!.bytes);
  });

  test("grows with partitions and with Python, and with the cap only where executors hold it", () => {
    const stages = [READ, model(), SAVE];
    const sized = (partitionSize: string, bufferLimit: string) => ({
      scheduling: { partitionSize, bufferLimit },
    });
    const base = bytesOf(stages, sized("8Mi", "1Gi"));
    // Each reader holds two partitions, the model four, and each writer one.
    expect(bytesOf(stages, sized("9Mi", "1Gi")) - base).toBe(10 * MiB);
    expect(bytesOf(stages, sized("8Mi", "4Gi"))).toBe(base);
    expect(bytesOf(stages, { ...sized("8Mi", "1Gi"), storage: { transport: "direct" } }) - base).toBe(GiB);
    expect(bytesOf([READ, model({}, "model.py"), SAVE], sized("8Mi", "1Gi"))).toBeGreaterThan(base);
  });

  test("says when an executor has less, and what it does not know", () => {
    const linesFor = (memory: number) =>
      describeFootprint(planOf([READ, SAVE]), [pool("cpu", 4, 0, 1, memory)]).join("\n");
    expect(linesFor(GiB)).toMatch(
      /read\+save: 4 workers of[^]*pool cpu has only 1 GiB[^]*Not counted: models/,
    );
    expect(linesFor(8 * GiB)).not.toMatch(/has only|in storage/);
  });
});
