import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { JOB } from "../../operator/api/resources.ts";
import { ROOT, tempDir } from "../support/jobs.ts";
import { freshFolder, put, readRows } from "./support/bucket.ts";
import { kubectl, NAMESPACE, until } from "./support/cluster.ts";
import { ClusterJob } from "./support/job.ts";

const EXAMPLE = join(ROOT, "examples/nightly");

test("the nightly example processes only what is new, and starts no executor when nothing is", async (context) => {
  const folder = freshFolder("nightly");
  const adapted = (file: string) =>
    readFileSync(join(EXAMPLE, file), "utf8")
      .replaceAll("s3://headrace/", `${folder}/`)
      .replace("newTag: 0.1.0", "newTag: test")
      .replace("cpu: 250m", "cpu: 20m")
      .replace("timeZone:", "suspend: true\n  timeZone:");
  const copy = tempDir(Object.fromEntries(readdirSync(EXAMPLE).map((file) => [file, adapted(file)])));
  await kubectl(["apply", "--kustomize", copy]);
  context.onTestFinished(async () => {
    await kubectl(["delete", "--kustomize", copy, "--wait=false"]);
  });

  async function night(name: string) {
    await kubectl(["create", "job", name, "--from", "cronjob/nightly"]);
    const ending = () => kubectl(["get", "job", name, "--output=jsonpath={.status.conditions[*].type}"]);
    const [conditions, log] = [
      await until(`the end of ${name}`, ending),
      await kubectl(["logs", `job/${name}`]),
    ];
    expect(conditions, log).toMatch(/Complete|SuccessCriteriaMet/);
    const [, created] = /^Created (nightly-\w{5}) /.exec(log)!;
    const job = await ClusterJob.of(context, { ...JOB, metadata: { name: created, namespace: NAMESPACE } });
    const { stages } = await job.succeeded();
    const scheduled = await kubectl([
      "get",
      "events",
      "--field-selector=reason=Scheduled",
      "--output=jsonpath={.items[*].involvedObject.name}",
    ]);
    const hadExecutor = new RegExp(`${created}-\\w+-cpu-`).test(scheduled);
    return { counted: stages!.find((stage) => stage.name === "count")!.rowsIn, hadExecutor };
  }

  await put(`${folder}/documents/a.txt`, "one\none two\n");
  expect(await night("monday")).toEqual({ counted: 2, hadExecutor: true });
  await put(`${folder}/documents/b.txt`, "one two three\n");
  expect(await night("tuesday")).toEqual({ counted: 1, hadExecutor: true });
  expect(await night("wednesday")).toEqual({ counted: 0, hadExecutor: false });
  const counts = (await readRows<{ words: number }>(`${folder}/word-counts`)).map(({ words }) => words);
  expect(counts.sort((a, b) => a - b)).toEqual([1, 2, 3]);
});
