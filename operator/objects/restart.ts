// How a restart is asked for: a new `restartNonce`, and an annotation with the options that are for it alone.
import { z } from "zod";
import { GROUP, ON_CHANGE } from "../../runtime/spec/schema/job.ts";
import type { JobResource } from "../api/resources.ts";

const RETRY_ANNOTATION = `${GROUP}/retry`;

const optionsSchema = z.object({
  onChange: z.enum(ON_CHANGE).optional(),
  fresh: z.boolean().optional(),
});
const annotationSchema = z.object({
  version: z.literal(1),
  /** Absent on a job that was yet to be created. A manifest saved from the cluster brings the annotation with it. */
  uid: z.string().optional(),
  nonce: z.string().optional(),
  options: optionsSchema,
});

/** They hold until a driver has opened the journal, and so apply to no later edit or driver. */
export type RetryOptions = z.output<typeof optionsSchema>;

export function nonceOf({ spec }: JobResource): string | undefined {
  return spec.restartNonce?.toString();
}

/** Removing the nonce, as a manifest without one may do, asks for nothing. */
export function isRestartDue(job: JobResource): boolean {
  const nonce = nonceOf(job);
  return nonce !== undefined && nonce !== job.status?.restart?.nonce;
}

export function restartCount({ status }: JobResource): number {
  return status?.restart?.count ?? 0;
}

/** For a job that has its new nonce. */
export function retryAnnotation(job: JobResource, options: RetryOptions): Record<string, string> {
  const value: z.input<typeof annotationSchema> = {
    version: 1,
    uid: job.metadata.uid || undefined,
    nonce: nonceOf(job),
    options,
  };
  return { [RETRY_ANNOTATION]: JSON.stringify(value) };
}

export function retryOptionsOf(job: JobResource): RetryOptions {
  try {
    const asked = annotationSchema.parse(JSON.parse(job.metadata.annotations?.[RETRY_ANNOTATION] ?? ""));
    const isThisJob = (asked.uid ?? job.metadata.uid) === job.metadata.uid;
    return isThisJob && asked.nonce === job.status?.restart?.nonce ? asked.options : {};
  } catch {
    return {};
  }
}

export function retryCommand({ metadata }: { metadata: { name: string; namespace: string } }): string {
  return `headrace retry ${metadata.name} -n ${metadata.namespace}`;
}
