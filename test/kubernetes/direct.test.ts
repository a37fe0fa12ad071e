import { expect, test } from "vitest";
import type { JobStatus } from "../../runtime/spec/schema/status.ts";
import { list } from "./support/bucket.ts";
import { kubectl } from "./support/cluster.ts";
import { gatedJob } from "./support/gated.ts";
import { createJob, poolsOnTwoNodes } from "./support/job.ts";

const ROWS = 12;

test("direct partitions cross nodes, outlive a driver, and are spilled when their pod is deleted", async (context) => {
  const gated = gatedJob("direct", { rows: ROWS });
  const [read, model, save] = gated.spec.stages;
  const job = await createJob(context, "direct", {
    ...gated.spec,
    stages: [
      { ...read!, pool: "from" },
      { ...model!, pool: "to" },
      { ...save!, pool: "to" },
    ],
    storage: { transport: "direct" },
    executors: poolsOnTwoNodes("from", "to"),
  });
  const source = (status: JobStatus) => status.stages?.[0]?.tasks;
  const { lineage } = await job.statusWhere("the gate", (status) => {
    return source(status)?.finished === ROWS && status.stages![1]!.tasks.running > 0;
  });
  const partitions = `${await job.stateUrl()}/partitions`;
  const [[from], [to], [driver]] = await Promise.all(
    ["from", "to", "driver"].map((one) => job.runningPods(one)),
  );
  expect(from!.spec!.nodeName).not.toBe(to!.spec!.nodeName);
  expect(await list(partitions)).toEqual([]);

  const remove = (name = "") => kubectl(["delete", "pod", name, "--namespace", job.namespace]);
  await remove(driver!.metadata.name);
  await job.statusWhere("a new driver at work", (status) => {
    return status.lineage!.epoch > lineage!.epoch && status.stages![1]!.tasks.running > 0;
  });
  await remove(from!.metadata.name);
  expect(await list(partitions)).not.toEqual([]);

  await gated.open();
  expect(source(await job.succeeded())).toMatchObject({ finished: ROWS, replayed: 0 });
  await gated.rows();
  expect(await list(partitions)).toEqual([]);
});
