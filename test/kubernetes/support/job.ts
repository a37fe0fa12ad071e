import type { TestContext } from "vitest";
import { ignoring } from "../../../operator/api/client.ts";
import {
  EVENT,
  JOB,
  type JobResource,
  type KubeObject,
  POD,
  type Pod,
} from "../../../operator/api/resources.ts";
import { componentOf, LABEL } from "../../../operator/objects/names.ts";
import { pinnedOf } from "../../../operator/objects/pinned.ts";
import type { JobEvent } from "../../../operator/policy/model.ts";
import { isDeleted, isRunning } from "../../../operator/policy/pod-state.ts";
import { conditionOf, isFinished } from "../../../operator/policy/status.ts";
import type { JobSpecInput } from "../../../runtime/spec/schema/job.ts";
import type { JobCondition, JobStatus } from "../../../runtime/spec/schema/status.ts";
import { api, kubectl, listAll, NAMESPACE, until } from "./cluster.ts";

/** Requests so small that every test's pods fit two cores at once. */
export const SMALL = { cpu: "20m", memory: "64Mi" };

/** Two pools of one pod each, which land on different nodes, since only one node has GPUs. */
export function poolsOnTwoNodes(first: string, second: string): JobSpecInput["executors"] {
  const pool = { resources: SMALL, replicas: { min: 1, max: 1 } };
  const onGpuNode = {
    nodeSelector: { "nvidia.com/gpu.present": "true" },
    tolerations: [{ key: "nvidia.com/gpu", operator: "Exists" }],
  };
  return [
    { ...pool, name: first },
    { ...pool, name: second, template: { spec: onGpuNode } },
  ];
}

export function manifest(name: string, spec: JobSpecInput, namespace = NAMESPACE) {
  const executors = [{ name: "cpu", resources: SMALL }];
  return {
    ...JOB,
    metadata: { name, namespace },
    spec: { executors, ...spec, driver: { resources: SMALL, ...spec.driver } },
  };
}

/** Creates a job, and deletes it when the test ends. Its pods are small unless the spec says otherwise. */
export async function createJob(
  context: TestContext,
  name: string,
  spec: JobSpecInput,
  namespace?: string,
): Promise<ClusterJob> {
  return ClusterJob.of(context, await api.create(manifest(name, spec, namespace)));
}

export class ClusterJob {
  readonly #object: KubeObject;
  readonly name: string;
  readonly namespace: string;

  constructor(object: KubeObject) {
    this.#object = object;
    this.name = object.metadata.name!;
    this.namespace = object.metadata.namespace!;
  }

  /** Takes charge of a job that exists. */
  static async of(context: TestContext, object: KubeObject): Promise<ClusterJob> {
    const job = new ClusterJob(await api.get(object));
    context.onTestFinished(() => job.discard());
    return job;
  }

  read(): Promise<JobResource> {
    return api.get(this.#object);
  }

  async edit(spec: object): Promise<void> {
    await api.merge(this.#object, { spec });
  }

  /** Changes the nonce, and waits until the status no longer tells of the time before. */
  async retry(): Promise<void> {
    const restartNonce = Date.now() % 2 ** 31;
    await this.edit({ restartNonce });
    await this.until(
      "the restart",
      async () => (await this.read()).status?.restart?.nonce === `${restartNonce}`,
    );
  }

  waitingEdit(): Promise<JobCondition> {
    return this.until("a waiting edit", async () => conditionOf((await this.read()).status, "EditPending"));
  }

  async stateUrl(): Promise<string> {
    return pinnedOf(await this.read())!.stateUrl;
  }

  /** All of them, or the driver's, or a pool's. */
  async pods(which?: string): Promise<Pod[]> {
    const pods = await listAll<Pod>(POD, this.namespace, {
      labelSelector: `${LABEL.uid}=${this.#object.metadata.uid}`,
    });
    return pods.filter(
      (pod) => !which || componentOf(pod) === which || pod.metadata.labels?.[LABEL.pool] === which,
    );
  }

  runningPods(which: string, count = 1): Promise<Pod[]> {
    return this.until(`${count} running of ${which}`, async () => {
      const pods = (await this.pods(which)).filter((pod) => isRunning(pod) && !isDeleted(pod));
      return pods.length === count && pods;
    });
  }

  async events(): Promise<JobEvent[]> {
    const fieldSelector = `involvedObject.uid=${this.#object.metadata.uid}`;
    return listAll<KubeObject & JobEvent>(EVENT, this.namespace, { fieldSelector });
  }

  until<T>(what: string, probe: () => Promise<T>): Promise<Exclude<NonNullable<T>, false>> {
    return until(`${what} in job ${this.name}`, probe, () => this.#explain());
  }

  /** Gives up at once if the job ends without it. */
  statusWhere(what: string, holds: (status: JobStatus) => unknown): Promise<JobStatus> {
    return this.until(what, async () => {
      const { status = {} } = await this.read();
      if (holds(status)) return status;
      if (isFinished(status))
        throw new Error(`Job ${this.name} ended before ${what}.\n${await this.#explain()}`);
      return undefined;
    });
  }

  succeeded(): Promise<JobStatus> {
    return this.statusWhere("success", ({ phase }) => phase === "Succeeded");
  }

  async failed(): Promise<JobCondition> {
    return conditionOf(await this.statusWhere("failure", ({ phase }) => phase === "Failed"), "Failed")!;
  }

  async heldUpBy(reason: string): Promise<JobCondition> {
    const status = await this.statusWhere(
      reason,
      (now) => conditionOf(now, "Progressing")?.reason === reason,
    );
    return conditionOf(status, "Progressing")!;
  }

  async delete(): Promise<void> {
    await api.delete(this.#object);
    await this.gone();
  }

  async gone(): Promise<void> {
    await this.until("deletion", async () => {
      const job = await this.read().catch(ignoring(404));
      return job?.metadata.uid !== this.#object.metadata.uid;
    });
  }

  /** Deletes it without the clean-up pod, which costs a second or two of a core. */
  async discard(): Promise<void> {
    const { uid } = this.#object.metadata;
    await api.delete(this.#object).catch(ignoring(404, 409));
    await api.merge(this.#object, { metadata: { uid, finalizers: null } }).catch(ignoring(404, 409, 422));
  }

  async #explain(): Promise<string> {
    const selection = [
      "--namespace",
      this.namespace,
      "--selector",
      `${LABEL.uid}=${this.#object.metadata.uid}`,
    ];
    const parts = await Promise.allSettled([
      this.read().then(({ status }) => JSON.stringify(status)),
      kubectl(["get", "pods", "--output", "wide", ...selection]),
      kubectl(["logs", "--prefix", "--tail", "15", "--ignore-errors", ...selection]),
    ]);
    return parts.map((part) => (part.status === "fulfilled" ? part.value : String(part.reason))).join("\n");
  }
}
