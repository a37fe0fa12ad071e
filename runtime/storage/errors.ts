import { JobError } from "../support/errors.ts";

export function objectNotFound(url: string): JobError {
  return new JobError(
    "ObjectNotFound",
    `${url} does not exist. Check the path, and that nothing deletes it.`,
  );
}

export function inputChanged(url: string): JobError {
  return new JobError(
    "InputChanged",
    `${url} changed while the job was using it. Inputs must stay as they were listed: ` +
      "put it back, or start the job afresh.",
  );
}

export function hasReason(error: unknown, reason: string): boolean {
  return error instanceof JobError && error.reason === reason;
}

export function conditionalWritesUnsupported(url: string): JobError {
  return new JobError(
    "ConditionalWritesUnsupported",
    `The store at ${url} does not honour conditional writes (If-None-Match), which keep two drivers from ` +
      "committing at once. Upgrade it, or put storage.url on one that does, such as S3, MinIO or SeaweedFS.",
  );
}
