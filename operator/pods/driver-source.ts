import type { Driver } from "../../runtime/driver/api.ts";
import { driverStatus } from "../../runtime/driver/report/status.ts";
import { planJob } from "../../runtime/plan/planner.ts";
import { CLUSTER_BUFFER_LIMIT, clusterPools } from "../../runtime/spec/pools.ts";
import type { JobSpec } from "../../runtime/spec/schema/job.ts";
import { parseJob } from "../../runtime/spec/validate/validate.ts";
import { messageOf } from "../../runtime/support/errors.ts";
import type { Logger } from "../../runtime/support/log.ts";
import type { JobResource } from "../api/resources.ts";
import type { StatusSource } from "./status-reporter.ts";

export function specOf({ apiVersion, kind, metadata, spec }: JobResource): JobSpec {
  return parseJob({ apiVersion, kind, metadata: { name: metadata.name }, spec }).spec;
}

/** Joins a running driver to its resource: its status goes out, and edited pools come in. */
export function driverSource(driver: Driver, job: JobResource, log: Logger): StatusSource {
  let { generation } = job.metadata;
  return {
    wantedPools: () =>
      JSON.stringify(driver.snapshot().pools.map(({ desired, surplus }) => [desired, surplus])),
    async status() {
      const { snapshot, lineage } = await driver.committed();
      // Without the journal it knows less than the status that an earlier driver left.
      return lineage && driverStatus(snapshot, lineage);
    },
    onJob(edited) {
      if (edited.metadata.generation === generation) return;
      ({ generation } = edited.metadata);
      try {
        const spec = specOf(edited);
        const pools = clusterPools(spec);
        planJob(spec, { baseDir: "/", pools, bufferLimit: CLUSTER_BUFFER_LIMIT });
        driver.setPools(pools);
      } catch (error) {
        log.warn(`The edit to the job is ignored: ${messageOf(error)}`);
      }
    },
  };
}
