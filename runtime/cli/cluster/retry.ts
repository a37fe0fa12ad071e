import { hasCode } from "../../../operator/api/client.ts";
import type { JobResource } from "../../../operator/api/resources.ts";
import { retryAnnotation, type RetryOptions } from "../../../operator/objects/restart.ts";
import { planProblem } from "../../../operator/policy/admission.ts";
import { InvalidJobError, JobError } from "../../support/errors.ts";
import type { Session } from "./session.ts";

/** A running job's status is written every few seconds, and each write makes a conflict. */
const REPLACE_ATTEMPTS = 10;

/** The job with a new nonce. It is the time, which no counter in a manifest will come to. */
function renewed(job: JobResource, options: RetryOptions): JobResource {
  const problem = planProblem(job.spec);
  if (problem) {
    const message = `The job ${job.metadata.name} cannot be retried until its spec is corrected. ${problem.message}`;
    throw new InvalidJobError(problem.reason, message);
  }
  if (job.metadata.deletionTimestamp)
    throw new JobError("JobDeleted", `The job ${job.metadata.name} is being deleted.`);
  const next = { ...job, spec: { ...job.spec, restartNonce: new Date().toISOString() } };
  const annotations = { ...job.metadata.annotations, ...retryAnnotation(next, options) };
  return { ...next, metadata: { ...job.metadata, annotations } };
}

function acknowledged(job: JobResource): JobResource {
  if (job.spec.restartNonce !== undefined) return job;
  throw new JobError(
    "NotInstalled",
    "The cluster's Headrace is too old to retry a job. Upgrade its Helm chart.",
  );
}

/** Restarts a job as it stands. */
export async function retryJob(
  { api }: Session,
  job: JobResource,
  options: RetryOptions,
): Promise<JobResource> {
  const next = renewed(job, options);
  const { metadata, spec } = next;
  const annotations = retryAnnotation(next, options);
  const patch = { metadata: { uid: metadata.uid, annotations }, spec: { restartNonce: spec.restartNonce } };
  return acknowledged(await api.merge(job, patch));
}

/** Gives a job the spec of `wanted` and restarts it, in one write. Labels and annotations are added to its own. */
export async function replaceJob(
  { api }: Session,
  wanted: JobResource,
  options: RetryOptions,
  { dryRun = false } = {},
): Promise<JobResource> {
  for (let attempt = 1; ; attempt++) {
    const stored = await api.get<JobResource>(wanted);
    const labels = { ...stored.metadata.labels, ...wanted.metadata.labels };
    const annotations = { ...stored.metadata.annotations, ...wanted.metadata.annotations };
    const job = { ...stored, metadata: { ...stored.metadata, labels, annotations }, spec: wanted.spec };
    try {
      return acknowledged(await api.replace(renewed(job, options), { dryRun }));
    } catch (error) {
      if (!hasCode(error, 409) || attempt === REPLACE_ATTEMPTS) throw error;
    }
  }
}

/** What a retry does to a job, as a line for the user. */
export function retryNotice({ metadata, spec, status }: JobResource): string {
  const job = `${metadata.name} in the namespace ${metadata.namespace}`;
  const what = status?.phase === "Succeeded" ? `Running ${job} again` : `Retrying ${job}`;
  return spec.suspend ? `${what}, once its spec.suspend is false` : what;
}
