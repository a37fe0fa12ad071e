import { expect, test, vi } from "vitest";
import type { Driver } from "../../runtime/driver/api.ts";
import type { LineageHead } from "../../runtime/driver/snapshot.ts";
import { planJob } from "../../runtime/plan/planner.ts";
import type { Pool } from "../../runtime/protocol/plan.ts";
import { Logger } from "../../runtime/support/log.ts";
import { scriptedDriver, snapshot, stage } from "../../test/support/monitoring/snapshots.ts";
import { jobResource, LINEAGE } from "../../test/support/operator.ts";
import { ApiClient } from "../api/client.ts";
import type { JobResource } from "../api/resources.ts";
import { applyEdit } from "./live-edits.ts";
import { StatusReporter } from "./status-reporter.ts";

/** Starts a reporter whose API server answers each request with `stored`. It sends nothing over the network. */
function startReporter(stored: JobResource, lineage: LineageHead | undefined) {
  const api = new ApiClient({
    server: "",
    credentials: () => Promise.reject(new Error("No request is expected.")),
  });
  const apply = vi.spyOn(api, "apply").mockResolvedValue(stored);
  vi.spyOn(api, "get").mockResolvedValue(stored);
  const scripted = scriptedDriver(snapshot([stage(0, "numbers")]));
  const setPools = vi.fn<(pools: Pool[]) => void>();
  const driver: Driver = {
    ...scripted,
    port: 0,
    committed: async () => ({ snapshot: scripted.now, lineage }),
    setPools,
    async applySettings() {},
    interrupt() {},
    async close() {},
  };
  const warnings: string[] = [];
  const log = new Logger(({ message }) => void warnings.push(message));
  const job = jobResource();
  const started = {
    spec: job.spec,
    plan: planJob(job.spec, { baseDir: "/", bufferLimit: 1e9 }),
    codeDir: "/",
  };
  const onEdit = (now: JobResource) => applyEdit(driver, started, now);
  const outcome = new StatusReporter(api, job.metadata, log).report(driver, job, { onEdit });
  function end() {
    scripted.end({ kind: "succeeded" });
    return outcome;
  }
  return { scripted, apply, setPools, warnings, end };
}

function edited(spec: object): JobResource {
  const job = jobResource();
  return { ...job, metadata: { ...job.metadata, generation: 2 }, spec: { ...job.spec, ...spec } };
}

test("the status is written when it changes, and the final one before the outcome is given", async () => {
  const { scripted, apply, setPools, end } = startReporter(jobResource(), LINEAGE);
  scripted.now = { ...scripted.now, progress: 1 };
  expect(await end()).toEqual({ kind: "succeeded" });
  expect(apply.mock.calls).toMatchObject([
    [{ status: { progress: "50%" } }, "headrace-driver", "status"],
    [{ status: { progress: "100%", lineage: LINEAGE } }, "headrace-driver", "status"],
  ]);
  expect(setPools).not.toHaveBeenCalled();
});

test("a driver that has not read its journal leaves the status alone", async () => {
  const { apply, end } = startReporter(jobResource(), undefined);
  await end();
  expect(apply).not.toHaveBeenCalled();
});

test("edited pools reach the driver once, and an unchanged status is written once", async () => {
  const { apply, setPools, end } = startReporter(
    edited({ executors: [{ name: "cpu", replicas: { min: 1, max: 7 } }] }),
    LINEAGE,
  );
  await end();
  expect(setPools.mock.calls).toMatchObject([[[{ name: "cpu", max: 7 }]]]);
  expect(apply).toHaveBeenCalledOnce();
});

test("an invalid edit is ignored, with one warning and a note in the status", async () => {
  const executors = [{ name: "cpu", resources: { memory: "lots" } }];
  const { apply, setPools, warnings, end } = startReporter(edited({ executors }), LINEAGE);
  await end();
  expect(apply.mock.lastCall![0]).toMatchObject({ status: { editError: expect.stringContaining("memory") } });
  expect(setPools).not.toHaveBeenCalled();
  expect(warnings).toEqual([expect.stringMatching(/^The edit to the job is ignored/)]);
});

test("an edit that comes with a new nonce is left to the next driver", async () => {
  const { setPools, end } = startReporter(edited({ restartNonce: 1, executors: [{ name: "new" }] }), LINEAGE);
  await end();
  expect(setPools).not.toHaveBeenCalled();
});
