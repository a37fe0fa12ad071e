import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { waitFor } from "../../support/jobs.ts";
import { type Cluster, startOperator } from "../support/operator.ts";
import { jobFolder } from "../support/recording.ts";
import { metricsOf } from "../support/surface.ts";
import { CHECKOUT, releaseModule, runRelease, save } from "./release.ts";

/**
 * A job in each state. The release's operator makes the pods and its half of the status, with its tests' stand-in
 * for the kubelet. The driver's half is that of a local run.
 */
export async function cluster(): Promise<void> {
  const { World, jobResource } = await releaseModule("test/support/operator.ts");
  const dir = jobFolder();
  const status = await runRelease(dir, ["run", "sinks.yaml", "--json"]);
  const { progress, bottleneck, stages, buffer, lineage } = JSON.parse(
    status.replaceAll(dir, "s3://scratch"),
  );
  const manifest = readFileSync(join(dir, "sinks.yaml"), "utf8");
  const spec = {
    ...parse(manifest.replaceAll(/(path|deadLetter): \/?/g, "$1: s3://bucket/")).spec,
    code: { configMap: "code" },
    executors: [{ name: "cpu", replicas: { min: 0, max: 4 }, resources: { cpu: 2 } }],
  };

  const worlds = ["running", "reported", "crashed", "suspended", "succeeded"].map((name) => {
    const world = new World(spec);
    world.job = jobResource(spec, name, `uid-${name}`);
    world.now = Date.parse("2025-01-01T00:00:00Z");
    world.start().ask({ name: "cpu", desired: 2 }).run(world.live("executor"));
    world.settle(60);
    const [driver] = world.live("driver");
    if (name === "crashed") world.end(driver, { exitCode: 137, reason: "OOMKilled" });
    if (name === "reported" || name === "succeeded") world.end(driver, { outcome: "Succeeded" }, "Succeeded");
    if (name === "suspended") world.job.spec.suspend = true;
    if (name === "suspended" || name === "succeeded") world.settle(60).reap().settle(60);
    Object.assign(world.job.status, { progress, bottleneck, stages, buffer, lineage });
    return world;
  });
  const withVersion = (object: { metadata: { name: string } }) => ({
    ...object,
    metadata: { uid: `uid-${object.metadata.name}`, ...object.metadata, resourceVersion: "1" },
  });
  const objects = {
    settings: worlds[0].settings,
    jobs: worlds.map(({ job }) => withVersion(job)),
    pods: worlds.flatMap(({ pods }) => pods.map(withVersion)),
  } as Cluster;

  const operator = await startOperator(CHECKOUT, objects);
  await waitFor(async () => (await operator.scrape()).includes("job_phase{"));
  const metrics = [...new Set(metricsOf(await operator.scrape()))].sort();
  operator.stop();
  save("cluster", { ...objects, metrics });
}
