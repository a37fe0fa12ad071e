import { createHmac } from "node:crypto";
import type { JobResource } from "../api/resources.ts";
import { HTTP_PORT } from "../pod-contract.ts";
import { baseName } from "./names.ts";

/** In the job's Secret. */
export const SERVE_TOKEN_KEY = "serveToken";

export function serves({ spec }: JobResource): boolean {
  return spec.stages.some(({ serve }) => serve);
}

/** The consumers' token. The executors' own cannot be worked out from it. */
export function serveTokenOf(token: string): string {
  return createHmac("sha256", token).update("serve").digest("base64url");
}

/** The driver's Service, which outlives its pods. */
export function serveEndpoint(job: JobResource): string {
  return `http://${baseName(job)}.${job.metadata.namespace}.svc:${HTTP_PORT}`;
}
