import { randomBytes } from "node:crypto";
import { truncate } from "../runtime/support/errors.ts";
import type { Logger } from "../runtime/support/log.ts";
import { type ApiClient, ApiError, ignoring } from "./api/client.ts";
import {
  EVENT,
  JOB,
  type JobResource,
  type KubeObject,
  POD,
  type Pod,
  REVISION,
  timestamp,
} from "./api/resources.ts";
import type { Store } from "./api/store.ts";
import { baseName, LABEL } from "./objects/names.ts";
import { pinnedOf } from "./objects/pinned.ts";
import { restartCount } from "./objects/restart.ts";
import { revisionIn, type RevisionObject, revisionReference } from "./objects/revision.ts";
import { desiredState } from "./policy/desired-state.ts";
import {
  type Creation,
  type Desired,
  earliest,
  type JobEvent,
  type Observed,
  type ObservedApiError,
} from "./policy/model.ts";
import { isMalformed } from "./policy/pod-problems.ts";
import { isDeleted, SLOW_START_MS, slowFrom, timeOf } from "./policy/pod-state.ts";
import { hasNewSpec, isFinished, withoutDriverFields } from "./policy/status.ts";
import type { Settings } from "./settings.ts";

const FIELD_MANAGER = "headrace-operator";

export interface Cache {
  jobs: Store<JobResource>;
  pods: Store<Pod>;
}

/** What the reconciler keeps about a job between passes. Losing it costs a repeated request and nothing more. */
interface JobState {
  /** The job's UID and generation. */
  of: string;
  apiErrors: Map<string, ObservedApiError>;
  warnings: Map<string, string>;
  warningsReadAt: number;
  statusWrittenAt: number;
  /** Absent until it has been read. No watch tells of it. */
  revision?: { of: string; found: Observed["revision"] };
}

type KubeletEvent = KubeObject & JobEvent & { lastTimestamp?: string };

/** It is read again after a driver's crash, which its loss would cause. */
function revisionKey(job: JobResource): string {
  return `${restartCount(job)}/${job.status?.driverRestarts ?? 0}`;
}

function knownRevision(job: JobResource, object: RevisionObject | undefined): JobState["revision"] {
  return {
    of: revisionKey(job),
    found: object && { object, content: revisionIn(object, restartCount(job)) },
  };
}

/** Observes one job, and makes the writes that `desiredState` asks for. */
export class Reconciler {
  readonly #api: ApiClient;
  readonly #settings: Settings;
  readonly #log: Logger;
  readonly #states = new Map<string, JobState>();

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
      this.#states.delete(key);
      return Infinity;
    }
    const pods = all.filter(isOurs);
    const state = this.#stateOf(key, job);
    const warningsDueAt = await this.#readWarnings(pods, state);
    await this.#readRevision(job, state);
    const { revision } = state;
    const now = Date.now();
    const desired = desiredState(job, {
      now,
      settings: this.#settings,
      pods,
      revision: revision?.found,
      apiErrors: [...state.apiErrors.values()],
      warnings: state.warnings,
      statusWrittenAt: state.statusWrittenAt,
      token: randomBytes(32).toString("base64url"),
    });
    const createdAll = await this.#write(job, desired, state, cache);
    if (!createdAll || state.revision !== revision) return now;
    return Math.min(desired.wakeAt ?? Infinity, warningsDueAt);
  }

  async #readRevision(job: JobResource, state: JobState): Promise<void> {
    const isAtRest = isFinished(job.status) && !hasNewSpec(job) && !job.metadata.deletionTimestamp;
    const isNew = !pinnedOf(job) && !job.status?.driver?.starts;
    if (isAtRest || isNew) return void (state.revision = undefined);
    if (state.revision?.of === revisionKey(job)) return;
    state.revision = knownRevision(job, await this.#api.get(revisionReference(job)).catch(ignoring(404)));
  }

  #stateOf(key: string, { metadata }: JobResource): JobState {
    const of = `${metadata.uid}/${metadata.generation}`;
    let state = this.#states.get(key);
    if (state?.of !== of) {
      state = { of, apiErrors: new Map(), warnings: new Map(), warningsReadAt: 0, statusWrittenAt: 0 };
      this.#states.set(key, state);
    }
    return state;
  }

  /** A volume or sandbox that cannot be set up shows only in events. Resolves to when to read them next. */
  async #readWarnings(pods: Pod[], state: JobState): Promise<number> {
    const now = Date.now();
    const slow = pods.filter((pod) => (slowFrom(pod) ?? Infinity) <= now);
    if (slow.length === 0) return earliest(now, pods.map(slowFrom));
    if (now < state.warningsReadAt + SLOW_START_MS) return state.warningsReadAt + SLOW_START_MS;
    state.warningsReadAt = now;
    state.warnings.clear();
    // The pods of a pool are alike, so one of them is read.
    for (const { metadata } of new Map(slow.map((pod) => [pod.metadata.generateName, pod])).values()) {
      const query = { fieldSelector: `involvedObject.uid=${metadata.uid},type=Warning,source=kubelet` };
      for await (const page of this.#api.list<KubeletEvent>(EVENT, metadata.namespace, query)) {
        const latest = page.items.sort((a, b) => timeOf(a.lastTimestamp) - timeOf(b.lastTimestamp)).at(-1);
        if (latest) state.warnings.set(metadata.name ?? "", latest.message);
      }
    }
    return now + SLOW_START_MS;
  }

  /** Resolves to false if a creation was refused, so that the next pass comes at once and reports it. */
  async #write(job: JobResource, desired: Desired, state: JobState, cache: Cache): Promise<boolean> {
    const { namespace, name, uid, resourceVersion } = job.metadata;
    let createdAll = true;
    if (desired.metadata) {
      // A list is replaced whole, so the version guards other controllers' finalizers.
      cache.jobs.written(await this.#api.merge(job, { metadata: { ...desired.metadata, resourceVersion } }));
    }
    for (const sequence of desired.create ?? []) {
      if (!(await this.#create(job, sequence, state, cache))) createdAll = false;
    }
    if (desired.status) {
      const applied = { ...JOB, metadata: { namespace, name, uid }, status: desired.status };
      cache.jobs.written(await this.#api.apply(applied, FIELD_MANAGER, "status"));
      state.statusWrittenAt = Date.now();
    }
    if (desired.clearDriverStatus) {
      const patch = { metadata: { resourceVersion }, status: withoutDriverFields(job.status) };
      cache.jobs.written(await this.#api.merge(job, patch, "status"));
    }
    for (const pod of desired.stop ?? []) {
      if (pod.spec?.activeDeadlineSeconds === 1) continue;
      cache.pods.written(await this.#api.merge(pod, { spec: { activeDeadlineSeconds: 1 } }));
    }
    for (const object of desired.remove ?? []) {
      if (object.kind === REVISION.kind) state.revision = undefined;
      await this.#remove(object, cache);
    }
    for (const event of desired.events ?? []) await this.#recordEvent(job, event);
    return createdAll;
  }

  async #create(job: JobResource, sequence: Creation[], state: JobState, cache: Cache): Promise<boolean> {
    for (const { subject, object, dryRun } of sequence) {
      state.apiErrors.delete(subject);
      if (object.kind === REVISION.kind) state.revision = undefined;
      try {
        const created = await this.#api.create(object, { dryRun });
        if (created.kind === POD.kind && !dryRun) cache.pods.written(created);
        if (created.kind === REVISION.kind) state.revision = knownRevision(job, created);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        const apiError = { subject, code: error.code, message: error.message, at: Date.now() };
        const isHarmless = dryRun ? !isMalformed(apiError) : error.code === 409;
        if (isHarmless) continue;
        state.apiErrors.set(subject, apiError);
        return false;
      }
    }
    return true;
  }

  async #remove(object: KubeObject, cache: Cache): Promise<void> {
    const answer = await this.#api.delete(object).catch(ignoring(404, 409));
    if (answer?.kind === POD.kind) cache.pods.written(answer);
  }

  /** Events are best effort: a namespace that is being deleted, for example, refuses them. */
  async #recordEvent(job: JobResource, { type, reason, message }: JobEvent): Promise<void> {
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
