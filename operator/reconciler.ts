import { randomBytes } from "node:crypto";
import { truncate } from "../runtime/support/errors.ts";
import type { Logger } from "../runtime/support/log.ts";
import { type ApiClient, ApiError, ignoring } from "./api/client.ts";
import { EVENT, JOB, type JobResource, type KubeObject, POD, type Pod, timestamp } from "./api/resources.ts";
import type { Store } from "./api/store.ts";
import { baseName, LABEL } from "./objects/names.ts";
import { desiredState } from "./policy/desired-state.ts";
import { type Creation, type Desired, earliest, type JobEvent, type Refusal } from "./policy/model.ts";
import { isMalformed } from "./policy/pod-problems.ts";
import { isDeleted, SLOW_START_MS, slowFrom, timeOf } from "./policy/pod-state.ts";
import type { Settings } from "./settings.ts";

const FIELD_MANAGER = "headrace-operator";

export interface Cache {
  jobs: Store<JobResource>;
  pods: Store<Pod>;
}

/** What a pass leaves for the next. Losing it costs a repeated request and nothing more. */
interface Memory {
  /** The job's UID and generation. */
  of: string;
  refusals: Map<string, Refusal>;
  warnings: Map<string, string>;
  warningsReadAt: number;
  statusWrittenAt: number;
}

/** Observes one job, and makes the writes that `desiredState` asks for. */
export class Reconciler {
  readonly #api: ApiClient;
  readonly #settings: Settings;
  readonly #log: Logger;
  readonly #memories = new Map<string, Memory>();

  constructor(api: ApiClient, settings: Settings, log: Logger) {
    this.#api = api;
    this.#settings = settings;
    this.#log = log;
  }

  /** Resolves to the time at which the job needs another pass, if nothing changes before it. */
  async reconcile(key: string, cache: Cache): Promise<number> {
    const [job] = cache.jobs.group(key);
    const isOurs = (pod: Pod) => pod.metadata.labels?.[LABEL.uid] === job?.metadata.uid;
    const all = cache.pods.group(key);
    for (const stray of all.filter((pod) => !isOurs(pod) && !isDeleted(pod)))
      await this.#remove(stray, cache);
    if (!job) {
      this.#memories.delete(key);
      return Infinity;
    }
    const pods = all.filter(isOurs);
    const memory = this.#memoryOf(key, job);
    const warningsDueAt = await this.#readWarnings(pods, memory);
    const now = Date.now();
    const desired = desiredState(job, {
      now,
      settings: this.#settings,
      pods,
      refusals: [...memory.refusals.values()],
      warnings: memory.warnings,
      statusWrittenAt: memory.statusWrittenAt,
      token: randomBytes(32).toString("base64url"),
    });
    const createdAll = await this.#write(job, desired, memory, cache);
    return createdAll ? Math.min(desired.wakeAt ?? Infinity, warningsDueAt) : now;
  }

  #memoryOf(key: string, { metadata }: JobResource): Memory {
    const of = `${metadata.uid}/${metadata.generation}`;
    let memory = this.#memories.get(key);
    if (memory?.of !== of) {
      memory = { of, refusals: new Map(), warnings: new Map(), warningsReadAt: 0, statusWrittenAt: 0 };
      this.#memories.set(key, memory);
    }
    return memory;
  }

  /** A volume or sandbox that cannot be set up shows only in events. Resolves to when to read them next. */
  async #readWarnings(pods: Pod[], memory: Memory): Promise<number> {
    const now = Date.now();
    const slow = pods.filter((pod) => (slowFrom(pod) ?? Infinity) <= now);
    if (slow.length === 0) return earliest(now, pods.map(slowFrom));
    if (now < memory.warningsReadAt + SLOW_START_MS) return memory.warningsReadAt + SLOW_START_MS;
    memory.warningsReadAt = now;
    memory.warnings.clear();
    // The pods of a pool are alike, so one speaks for all.
    for (const { metadata } of new Map(slow.map((pod) => [pod.metadata.generateName, pod])).values()) {
      const query = { fieldSelector: `involvedObject.uid=${metadata.uid},type=Warning,source=kubelet` };
      for await (const page of this.#api.list<KubeObject & JobEvent & { lastTimestamp?: string }>(
        EVENT,
        metadata.namespace,
        query,
      )) {
        const latest = page.items.sort((a, b) => timeOf(a.lastTimestamp) - timeOf(b.lastTimestamp)).at(-1);
        if (latest) memory.warnings.set(metadata.name ?? "", latest.message);
      }
    }
    return now + SLOW_START_MS;
  }

  /** Resolves to false if a creation was refused, which the next pass must hear of. */
  async #write(job: JobResource, desired: Desired, memory: Memory, cache: Cache): Promise<boolean> {
    const { namespace, name, uid, resourceVersion } = job.metadata;
    let createdAll = true;
    if (desired.metadata) {
      // A list is replaced whole, so the version guards other controllers' finalizers.
      cache.jobs.written(await this.#api.merge(job, { metadata: { ...desired.metadata, resourceVersion } }));
    }
    for (const sequence of desired.create ?? []) {
      if (!(await this.#create(sequence, memory, cache))) createdAll = false;
    }
    if (desired.status) {
      const applied = { ...JOB, metadata: { namespace, name, uid }, status: desired.status };
      cache.jobs.written(await this.#api.apply(applied, FIELD_MANAGER, "status"));
      memory.statusWrittenAt = Date.now();
    }
    for (const pod of desired.stop ?? []) {
      if (pod.spec?.activeDeadlineSeconds === 1) continue;
      cache.pods.written(await this.#api.merge(pod, { spec: { activeDeadlineSeconds: 1 } }));
    }
    for (const object of desired.remove ?? []) await this.#remove(object, cache);
    for (const event of desired.events ?? []) await this.#tell(job, event);
    return createdAll;
  }

  async #create(sequence: Creation[], memory: Memory, cache: Cache): Promise<boolean> {
    for (const { subject, object, dryRun } of sequence) {
      memory.refusals.delete(subject);
      try {
        const created = await this.#api.create(object, { dryRun });
        if (created.kind === POD.kind && !dryRun) cache.pods.written(created);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        const refusal = { subject, code: error.code, message: error.message, at: Date.now() };
        const isHarmless = dryRun ? !isMalformed(refusal) : error.code === 409;
        if (isHarmless) continue;
        memory.refusals.set(subject, refusal);
        return false;
      }
    }
    return true;
  }

  async #remove(object: KubeObject, cache: Cache): Promise<void> {
    const answer = await this.#api.delete(object).catch(ignoring(404, 409));
    if (answer?.kind === POD.kind) cache.pods.written(answer);
  }

  /** Events are a courtesy: a namespace that is being deleted, for one, refuses them. */
  async #tell(job: JobResource, { type, reason, message }: JobEvent): Promise<void> {
    const { namespace, name, uid } = job.metadata;
    this.#log.write(type === "Warning" ? "warn" : "info", message, { namespace, job: name, reason });
    const time = timestamp(Date.now());
    const event = {
      ...EVENT,
      metadata: {
        namespace,
        name: `${baseName(job)}.${Date.now().toString(16)}${randomBytes(2).toString("hex")}`,
      },
      involvedObject: { ...JOB, namespace, name, uid },
      source: { component: FIELD_MANAGER },
      type,
      reason,
      message: truncate(message, 1000),
      firstTimestamp: time,
      lastTimestamp: time,
      count: 1,
    };
    await this.#api.create(event).catch(ignoring(403, 404));
  }
}
