import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { JOB } from "../../operator/api/resources.ts";
import type { JobSpecInput } from "../../runtime/spec/schema/job.ts";
import { runCli, tempDir } from "../support/jobs.ts";
import { freshFolder, readRows } from "./support/bucket.ts";
import { api, kubectl, NAMESPACE } from "./support/cluster.ts";
import { ClusterJob, createJob, manifest } from "./support/job.ts";
import { NUMBERS, ROWS, rowsIn, work, type WorkRow } from "./support/versioned.ts";

const BUG = 'if (row.id === 5) throw new Error("bad row")';
const retry = (name: string, ...args: string[]) => runCli(["retry", name, "-n", NAMESPACE, ...args]);

test.concurrent(
  "a failed job stays failed through an edit, refuses new code, and then goes on with it",
  async (context) => {
    const output = freshFolder("retry");
    const stages = [
      NUMBERS,
      { name: "work", map: { module: "work.ts" } },
      { name: "save", write: { format: "jsonl", path: output } },
    ] satisfies JobSpecInput["stages"];
    const apply = (source: string) =>
      kubectl(
        ["apply", "-f", "-"],
        JSON.stringify(manifest("retry", { stages, code: { files: { "work.ts": source } } })),
      );
    await apply(work(1, BUG));
    const job = await ClusterJob.of(context, { ...JOB, metadata: { name: "retry", namespace: NAMESPACE } });
    expect((await job.failed()).message).toContain("bad row");

    await apply(work(2));
    expect((await job.waitingEdit()).message).toMatch(
      /code.files\[work.ts\].*stays failed.*headrace retry retry/,
    );
    const refused = await retry("retry");
    expect(refused.code).toBe(1);
    expect(refused.stderr).not.toContain("bad row");
    for (const choice of ["keep", "redo"])
      expect((await job.failed()).message).toContain(
        `headrace retry retry -n ${NAMESPACE} --on-change ${choice}`,
      );

    const { code, stdout, stderr } = await retry("retry", "--on-change", "keep", "--json");
    expect(code, stderr).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({ phase: "Succeeded", restart: { count: 2 } });
    expect((await rowsIn(output)).map(({ version }) => version)).toEqual([1, 1, 1, 1, 1, 2, 2, 2]);
    const { spec, status } = await job.read();
    expect([spec.onChange, status!.conditions!.map(({ type }) => type).sort()]).toEqual([
      undefined,
      ["Complete", "Progressing"],
    ]);
  },
);

test.concurrent(
  "submit --retry with redo keeps a partly filled cache, and a new nonce then runs the job again from it",
  async (context) => {
    const folder = freshFolder("cached");
    const stages = [
      NUMBERS,
      { name: "model", map: { module: "model.ts" } },
      { name: "kept", cache: { path: `${folder}/cache` } },
      { name: "work", map: { module: "work.ts" } },
      { name: "save", write: { format: "jsonl", path: `${folder}/out`, mode: "append" } },
    ] satisfies JobSpecInput["stages"];
    const dir = tempDir({
      "job.yaml": JSON.stringify(manifest("cached", { stages })),
      "model.ts": `export default (row) => {
      if (row.id === 5 && !process.env.MODE) throw new Error("outage");
      return { id: row.id, modelPod: process.env.HEADRACE_POD_NAME };
    };`,
      "work.ts": work(1),
    });
    const submit = (...args: string[]) => runCli(["submit", `${dir}/job.yaml`, "--retry", ...args]);
    expect(await submit()).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^Created cached.*outage/s),
    });
    const job = await ClusterJob.of(context, { ...JOB, metadata: { name: "cached", namespace: NAMESPACE } });

    writeFileSync(`${dir}/work.ts`, work(2));
    const { code, stderr } = await submit("--on-change", "redo", "--set", "env=[{name: MODE, value: up}]");
    expect(code, stderr).toBe(0);
    const rows = await rowsIn<WorkRow & { modelPod: string }>(`${folder}/out`);
    expect(new Set(rows.map(({ version }) => version))).toEqual(new Set([2]));
    expect(rows.filter(({ pod, modelPod }) => pod === modelPod).map(({ id }) => id)).toEqual([5, 6, 7]);

    await job.retry();
    await job.succeeded();
    const both = await readRows<(typeof rows)[number]>(`${folder}/out`);
    expect(both).toHaveLength(2 * ROWS);
    expect(new Set(both.map(({ modelPod }) => modelPod))).toEqual(
      new Set(rows.map(({ modelPod }) => modelPod)),
    );
  },
);

test.concurrent(
  "a driver that finds its own restart's success does not run the job again, and --fresh does",
  async (context) => {
    const output = freshFolder("once");
    const job = await createJob(context, "once", {
      stages: [
        { name: "one", read: { format: "range", count: 1 } },
        { name: "save", write: { format: "jsonl", path: output, mode: "append" } },
      ],
    });
    await job.succeeded();
    expect((await retry("once", "--fresh")).code).toBe(0);
    const { driver } = await job.succeeded();

    // As if the pod had been lost before the operator read its report.
    const status = { phase: "Running", conditions: null, completionTime: null, driver: { pod: null } };
    await api.merge(await job.read(), { status }, "status");
    expect((await job.succeeded()).driver!.starts).toBe(driver!.starts + 1);
    expect(await readRows(output)).toHaveLength(2);
  },
);
