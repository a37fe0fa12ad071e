import { describe, expect, test } from "vitest";
import type { JobSpecInput } from "../../runtime/spec/schema/job.ts";
import { readRows } from "./support/bucket.ts";
import { api, kubectl } from "./support/cluster.ts";
import { plainJob } from "./support/gated.ts";
import { createJob, manifest, SMALL } from "./support/job.ts";

const pool = (fields: object) => ({
  executors: [{ name: "cpu", replicas: { min: 1 }, resources: SMALL, ...fields }],
});
const executorWith = (fields: object) => ({
  template: { spec: { containers: [{ name: "executor", ...fields }] } },
});

type Case = { name: string; spec: Partial<JobSpecInput>; reason: string; says: string | RegExp };

describe.concurrent("a job that is held up says why", () => {
  test.for<Case>([
    // The name leads to a closed port of the node itself, so no registry is asked.
    {
      name: "image",
      spec: { driver: { image: "localhost:1/absent:1" } },
      reason: "ImagePullFailed",
      says: "localhost:1/absent:1",
    },
    {
      name: "secret",
      spec: { storage: { secretName: "absent" } },
      reason: "SecretNotFound",
      says: '"absent"',
    },
    {
      name: "config-map",
      spec: { code: { configMap: "absent" } },
      reason: "PodSetupFailed",
      says: 'configmap "absent" not found',
    },
    {
      name: "gpus",
      spec: pool({ resources: { ...SMALL, gpu: 64 } }),
      reason: "Unschedulable",
      says: "Insufficient nvidia.com/gpu",
    },
    {
      name: "memory",
      spec: pool({
        resources: { ...SMALL, memory: "20Mi" },
        ...executorWith({ resources: { limits: { memory: "20Mi" } } }),
      }),
      reason: "OOMKilled",
      says: 'pool "cpu"',
    },
    {
      name: "account",
      spec: { serviceAccountName: "absent" },
      reason: "CreationRefused",
      says: '"absent" not found',
    },
  ])("$name: $reason", async ({ name, spec, reason, says }, context) => {
    const job = await createJob(context, `held-${name}`, { ...plainJob(name).spec, ...spec });
    expect(await job.heldUpBy(reason)).toMatchObject({
      // Between its restarts a killed container is up for a moment, and the job counts as running.
      ...(reason !== "OOMKilled" && { status: "False" }),
      message: expect.stringMatching(says),
    });
    await job.until("the event", async () => (await job.events()).some((event) => event.reason === reason));
    // Its clean-up cannot start either, which must not keep the job.
    if (name === "secret") await job.delete();
  });

  test("a quota that grants fewer pods than wanted: the job runs on what it gets", async (context) => {
    const namespace = "headrace-quota";
    const allow = (pods: number) => {
      const quota = {
        apiVersion: "v1",
        kind: "ResourceQuota",
        metadata: { name: "pods", namespace },
        spec: { hard: { pods } },
      };
      return api.apply(quota, "test");
    };
    await allow(0);
    await kubectl([
      "wait",
      "--namespace",
      namespace,
      "resourcequota/pods",
      "--for=jsonpath={.status.hard.pods}=0",
    ]);
    const { spec, output } = plainJob("quota");
    const job = await createJob(context, "quota", { ...spec, ...pool({ replicas: { min: 3 } }) }, namespace);
    expect((await job.heldUpBy("QuotaExceeded")).message).toContain("limited: pods=0");
    await allow(2);
    await job.succeeded();
    expect(await readRows(output)).toHaveLength(3);
  });
});

describe.concurrent("a job that cannot work fails", () => {
  const [numbers, save] = plainJob("refused").spec.stages;
  test.for<Case>([
    {
      name: "built-in",
      spec: { stages: [numbers!, { name: "x", map: { use: "image.decod" } }, save!] },
      reason: "InvalidSpec",
      says: "image.decode",
    },
    {
      name: "fit",
      spec: { stages: [{ ...numbers!, resources: { gpu: 1 } }, save!] },
      reason: "DoesNotFit",
      says: /gpu/i,
    },
    {
      name: "path",
      spec: { stages: [numbers!, { name: "save", write: { format: "jsonl", path: "out" } }] },
      reason: "LocalPath",
      says: "s3://",
    },
    {
      name: "template",
      spec: pool({ template: { spec: { nodeSelecter: {} } } }),
      reason: "InvalidPod",
      says: "nodeSelecter",
    },
  ])("before any pod starts: $name", async ({ name, spec, reason, says }, context) => {
    const job = await createJob(context, `invalid-${name}`, { stages: [numbers!, save!], ...spec });
    expect(await job.failed()).toMatchObject({ reason, message: expect.stringMatching(says) });
    expect(await job.pods()).toEqual([]);
    expect((await job.read()).status!.driver).toEqual({ starts: 0 });
  });

  test("at apply time, where CEL can tell", async () => {
    await expect(api.create(manifest("no-sink", { stages: [numbers!] }))).rejects.toThrow(
      "the job has no output",
    );
    expect(await kubectl(["explain", "sbj.spec.executors.replicas.max"])).toContain("The most pods at once");
  });

  test("when every row has its worker killed for memory, whatever onError says", async (context) => {
    const job = await createJob(context, "memory-row", {
      stages: [numbers!, { name: "work", map: { module: "work.js" }, onError: { action: "skip" } }, save!],
      code: { files: { "work.js": "export default (row) => (Buffer.alloc(900e6, 1), row);" } },
      ...pool({ slots: { cpu: 1 }, ...executorWith({ resources: { limits: { memory: "400Mi" } } }) }),
    });
    expect(await job.failed()).toMatchObject({
      reason: "StageCannotRun",
      message: expect.stringContaining('Stage "work" failed on 3 rows'),
    });
  });

  test("with a missing bucket, and can still be deleted", async (context) => {
    const job = await createJob(context, "bucket", {
      ...plainJob("bucket").spec,
      storage: { url: "s3://absent/scratch" },
    });
    expect((await job.failed()).message).toMatch(/bucket.*absent/i);
    await job.delete();
  });

  test("with wrong keys, which stay out of its status", async (context) => {
    const env = [{ name: "AWS_SECRET_ACCESS_KEY", value: "not-the-key" }];
    const job = await createJob(context, "keys", { ...plainJob("keys").spec, env });
    expect(await job.failed()).toMatchObject({ reason: "StorageAccessDenied" });
    expect(JSON.stringify((await job.read()).status)).not.toContain("not-the-key");
  });
});
