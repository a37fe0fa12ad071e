import { expect, test } from "vitest";
import type { JobSpecInput } from "../../runtime/spec/schema/job.ts";
import { runCli } from "../support/jobs.ts";
import { freshFolder, put, readRows } from "./support/bucket.ts";
import { api, NAMESPACE } from "./support/cluster.ts";
import { type ClusterJob, createJob, SMALL } from "./support/job.ts";
import { hasFinished, NUMBERS, rowsIn, work } from "./support/versioned.ts";

function stagesOf(folder: string, settings: object = {}): JobSpecInput["stages"] {
  return [
    NUMBERS,
    { name: "work", map: { module: "work.ts" }, ...settings },
    { name: "save", write: { format: "jsonl", path: `${folder}/out` } },
  ];
}

const gate = (folder: string, id: number) => `if (row.id === ${id}) await waitFor("${folder}/gate-${id}")`;
const executors = [
  { name: "cpu", resources: SMALL, template: { spec: { terminationGracePeriodSeconds: 2 } } },
];

async function replaceDriver(job: ClusterJob): Promise<void> {
  const before = (await job.read()).status!.lineage!.epoch;
  await api.delete((await job.runningPods("driver"))[0]!);
  await job.statusWhere("the next driver", ({ lineage }) => lineage!.epoch > before);
}

test.concurrent(
  "a running job keeps its code, image and variables through new pods, until a retry takes the edit up",
  async (context) => {
    const folder = freshFolder("edited");
    const gates = `${gate(folder, 2)}; ${gate(folder, 4)}`;
    const stages = stagesOf(folder);
    const job = await createJob(context, "edited", {
      stages,
      executors,
      code: { files: { "work.ts": work(1, gates) } },
    });
    await job.statusWhere("the first gate", hasFinished("work", 2));
    await job.edit({
      code: { files: { "work.ts": work(2, gate(folder, 6)) } },
      env: [{ name: "MODE", value: "new" }],
      driver: { image: "absent:1" },
    });
    expect((await job.waitingEdit()).message).toMatch(
      /code.files\[work.ts\], driver.image, env .*headrace retry edited/,
    );
    await api.delete((await job.runningPods("cpu"))[0]!);
    await replaceDriver(job);
    await put(`${folder}/gate-2`, "");
    await job.statusWhere("the second gate", hasFinished("work", 4));

    await job.edit({ driver: { image: null } });
    const { code, stderr } = await runCli([
      "retry",
      "edited",
      "-n",
      NAMESPACE,
      "--on-change",
      "keep",
      "--detach",
    ]);
    expect(code, stderr).toBe(0);
    await job.statusWhere("the new code's gate", hasFinished("work", 6));
    // This driver is not told to keep anything, and has no need to be.
    await replaceDriver(job);
    await put(`${folder}/gate-6`, "");
    expect(await job.succeeded()).toMatchObject({ driverRestarts: 1 });
    const made = (await rowsIn(`${folder}/out`)).map(({ version, mode }) => `${version}${mode}`);
    expect(made).toEqual(["1", "1", "1", "1", "2new", "2new", "2new", "2new"]);
  },
);

test.concurrent(
  "a job keeps the code of a ConfigMap that is edited and deleted while it is suspended",
  async (context) => {
    const folder = freshFolder("config");
    const configMap = (source: string) => {
      const metadata = { name: "edited", namespace: NAMESPACE };
      const object = { apiVersion: "v1", kind: "ConfigMap", metadata, data: { "work.ts": source } };
      return api.apply(object, "test");
    };
    await configMap(work(1, gate(folder, 2)));
    const job = await createJob(context, "config", {
      stages: stagesOf(folder),
      executors,
      code: { configMap: "edited" },
    });
    await job.statusWhere("the gate", hasFinished("work", 2));
    await job.edit({ suspend: true });
    await job.until("no pods", async () => (await job.pods()).length === 0);
    const edited = await configMap(work(2));
    await job.edit({ suspend: false });
    expect((await job.waitingEdit()).message).toContain("the ConfigMap edited");

    await api.delete(edited);
    await replaceDriver(job);
    await put(`${folder}/gate-2`, "");
    await job.succeeded();
    expect(new Set((await rowsIn(`${folder}/out`)).map(({ version }) => version))).toEqual(new Set([1]));
  },
);

test.concurrent(
  "timeoutSeconds and onError reach a running job, and last through a new driver",
  async (context) => {
    const folder = freshFolder("live");
    const source = work(1, `${gate(folder, 2)}; if (row.id === 6) throw new Error("bad row")`);
    const stages = (settings: object) =>
      stagesOf(folder, settings).toSpliced(1, 0, { name: "hold", map: { module: "hold.ts" } });
    const files = { "work.ts": source, "hold.ts": work(0, gate(folder, 4)) };
    const job = await createJob(context, "live", { stages: stages({}), executors, code: { files } });
    await job.statusWhere("the gate", hasFinished("work", 2));
    await job.edit({ stages: stages({ timeoutSeconds: 2, onError: { action: "skip" } }) });
    const status = await job.statusWhere("a skipped row", (now) =>
      now.stages!.some(({ skippedRows }) => skippedRows),
    );
    expect(status.driver!.starts).toBe(1);

    await replaceDriver(job);
    await put(`${folder}/gate-4`, "");
    expect((await job.succeeded()).conditions!.map(({ type }) => type)).not.toContain("EditPending");
    const ids = (await readRows<{ id: number }>(`${folder}/out`)).map(({ id }) => id);
    expect(ids.sort((a, b) => a - b)).toEqual([0, 1, 3, 4, 5, 7]);
  },
);
