import { randomBytes } from "node:crypto";
import { expect, test, type TestContext } from "vitest";
import { JOB } from "../../operator/api/resources.ts";
import type { JobSpecInput } from "../../runtime/spec/schema/job.ts";
import { runCli, startCli, tempDir } from "../support/jobs.ts";
import { freshFolder, list, readRows } from "./support/bucket.ts";
import { NAMESPACE } from "./support/cluster.ts";
import { plainJob } from "./support/gated.ts";
import { ClusterJob, manifest } from "./support/job.ts";

function project(name: string, files: Record<string, string | Uint8Array>, more: Partial<JobSpecInput> = {}) {
  const { spec, output } = plainJob(name);
  const stages = [spec.stages[0]!, { name: "work", map: { module: "work.ts" } }, spec.stages[1]!];
  const dir = tempDir({ ...files, "job/job.yaml": JSON.stringify(manifest(name, { stages, ...more })) });
  return { file: `${dir}/job/job.yaml`, output };
}

const adopt = (context: TestContext, name: string) =>
  ClusterJob.of(context, { ...JOB, metadata: { name, namespace: NAMESPACE } });

test.concurrent(
  "submit sends a module with its imports and follows the job, and status reads it",
  async (context) => {
    const { file, output } = project("submitted", {
      "job/work.ts":
        'import { twice } from "../lib/math.ts";\nexport default (row: { id: number }) => ({ id: twice(row.id) });',
      "lib/math.ts": "export const twice = (value: number) => 2 * value;",
    });
    const submit = startCli(["submit", file, "--json"]);
    await submit.waitForLog(/Created submitted .* with 2 files/);
    await adopt(context, "submitted");
    const { code, stdout, stderr } = await submit.done;
    expect(code, stderr).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({ phase: "Succeeded" });
    expect(await readRows(output)).toEqual([{ id: 0 }, { id: 2 }, { id: 4 }]);

    expect((await runCli(["status", "submitted", "-n", NAMESPACE])).stdout).toMatch(
      /work +3 +3.*submitted: Succeeded/s,
    );
    expect(await runCli(["submit", file])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("kubectl delete sbj"),
    });
    expect(await runCli(["status", "absent"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('no job "absent"'),
    });
  },
);

test.concurrent("files that are not text travel through the bucket, and go with the job", async (context) => {
  const url = freshFolder("bundle");
  const work = 'export default async (row, ctx) => ({ size: await ctx.open("data/table.bin").size() });';
  const files = { "job/work.ts": work, "job/data/table.bin": randomBytes(5000) };
  const { file, output } = project("bundled", files, { storage: { url } });
  const { code, stderr } = await runCli(["submit", file, "--include", "data", "--detach"]);
  expect(code, stderr).toBe(0);
  const job = await adopt(context, "bundled");
  await job.succeeded();
  expect(await readRows(output)).toEqual([{ size: 5000 }, { size: 5000 }, { size: 5000 }]);
  await job.delete();
  expect(await list(url)).toEqual([]);
});
