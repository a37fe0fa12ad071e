// The operator's start-up delay, memory and idle writes, on a cluster that test/kubernetes/install.sh has readied.
// `test/kubernetes/run.sh node bench/operator.ts` runs it on the test cluster.
import { setTimeout as sleep } from "node:timers/promises";
import { JOB, type JobResource, POD } from "../operator/api/resources.ts";
import { LABEL } from "../operator/objects/names.ts";
import { forEachConcurrently } from "../runtime/support/async.ts";
import { readRows } from "../test/kubernetes/support/bucket.ts";
import {
  api,
  kubectl,
  listAll,
  NAMESPACE,
  SYSTEM_NAMESPACE,
  until,
} from "../test/kubernetes/support/cluster.ts";
import { plainJob } from "../test/kubernetes/support/gated.ts";
import { ClusterJob, manifest } from "../test/kubernetes/support/job.ts";

const STARTS = 5;
const SUSPENDED_JOBS = 500;
const IDLE_SECONDS = 60;

/** The pool starts from zero, so this covers two pods in a row: the driver, then the executor that it asks for. */
async function secondsToFirstTask(name: string): Promise<number> {
  const { spec, output } = plainJob(name);
  const source = manifest(name, {
    stages: [spec.stages[0]!, { name: "clock", map: { module: "clock.js" } }, spec.stages[1]!],
    code: { files: { "clock.js": "export default () => ({ at: Date.now() });" } },
  });
  const appliedAt = Date.now();
  await kubectl(["apply", "--filename", "-"], JSON.stringify(source));
  const job = new ClusterJob(await api.get(source));
  await job.succeeded();
  await job.delete();
  return (Math.min(...(await readRows<{ at: number }>(output)).map(({ at }) => at)) - appliedAt) / 1000;
}

async function idleWithSuspendedJobs(): Promise<{ peakMegabytes: number; writes: number }> {
  const [pod] = await listAll(POD, SYSTEM_NAMESPACE, { labelSelector: `${LABEL.component}=operator` });
  const { name } = pod!.metadata;
  const metrics = `/api/v1/namespaces/${SYSTEM_NAMESPACE}/pods/${name}:8080/proxy/metrics`;
  const writes = async () =>
    Number(/^headrace_operator_api_writes_total (\d+)/m.exec(await kubectl(["get", "--raw", metrics]))![1]);

  const names = Array.from({ length: SUSPENDED_JOBS }, (_, index) => `idle-${index}`);
  await forEachConcurrently(names, 8, (job) =>
    api.create(manifest(job, { ...plainJob(job).spec, suspend: true })),
  );
  const ours = async () =>
    (await listAll<JobResource>(JOB, NAMESPACE)).filter(({ metadata }) => names.includes(metadata.name));
  try {
    await until("every job's phase", async () =>
      (await ours()).every(({ status }) => status?.phase === "Suspended"),
    );
    // The last job's event follows its status.
    await sleep(2000);
    const before = await writes();
    await sleep(IDLE_SECONDS * 1000);
    const status = await kubectl([
      "exec",
      "--namespace",
      SYSTEM_NAMESPACE,
      name!,
      "--",
      "cat",
      "/proc/1/status",
    ]);
    return {
      peakMegabytes: (Number(/VmHWM:\s+(\d+)/.exec(status)![1]) * 1024) / 1e6,
      writes: (await writes()) - before,
    };
  } finally {
    await forEachConcurrently(await ours(), 8, (job) => api.delete(job));
  }
}

const starts: number[] = [];
for (let run = 0; run < STARTS; run++) starts.push(await secondsToFirstTask(`start-${run}`));
starts.sort((a, b) => a - b);
const idle = await idleWithSuspendedJobs();

console.table({
  [`kubectl apply to the first task, median of ${STARTS} (s)`]: {
    measured: starts[STARTS >> 1],
    target: "under 10",
  },
  "the slowest of them (s)": { measured: starts.at(-1), target: "under 10" },
  [`peak resident memory with ${SUSPENDED_JOBS} suspended jobs (MB)`]: {
    measured: Math.round(idle.peakMegabytes),
    target: "under 200",
  },
  [`writes in ${IDLE_SECONDS} idle seconds, apart from the lease`]: { measured: idle.writes, target: "0" },
});
