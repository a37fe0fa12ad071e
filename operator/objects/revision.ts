// The spec that a job started with, kept in a ControllerRevision until its next restart. The job itself cannot hold it:
// annotations are limited to 256 KiB, and the status is rewritten every few seconds.
import { gunzipSync, gzipSync } from "node:zlib";
import type { JobSpec } from "../../runtime/spec/schema/job.ts";
import { type JobResource, type KubeObject, REVISION } from "../api/resources.ts";
import { baseName, childMetadata } from "./names.ts";
import { restartCount, type RetryOptions, retryOptionsOf } from "./restart.ts";

export interface Revision {
  spec: JobSpec;
  options: RetryOptions;
}

export type RevisionObject = KubeObject & { revision?: number; data?: { gzip?: string; version?: number } };

export function revisionReference(job: JobResource): RevisionObject {
  return { ...REVISION, metadata: { namespace: job.metadata.namespace, name: baseName(job) } };
}

export function revisionObject(job: JobResource): RevisionObject {
  const content: Revision = { spec: job.spec, options: retryOptionsOf(job) };
  return {
    ...REVISION,
    metadata: { ...childMetadata(job), name: baseName(job) },
    revision: restartCount(job),
    // The API server compares `data` byte by byte when it patches the metadata, so the keys are in order and no
    // character needs an escape.
    data: { gzip: gzipSync(JSON.stringify(content)).toString("base64"), version: 1 },
  };
}

/** Nothing, unless the object was made for this restart of the job. */
export function revisionIn(object: RevisionObject | undefined, restart: number): Revision | undefined {
  if (object?.revision !== restart || object.data?.version !== 1) return undefined;
  return JSON.parse(gunzipSync(Buffer.from(object.data.gzip ?? "", "base64")).toString()) as Revision;
}
