import { errorCode, JobError, messageOf, truncate } from "../../support/errors.ts";
import { objectNotFound } from "../errors.ts";
import type { Operation } from "../usage.ts";
import { locate } from "./location.ts";
import type { S3Settings } from "./settings.ts";

/** What went wrong with one request. The SDK's error is left behind, since it can hold keys and signatures. */
export interface Fault {
  /** The HTTP status, if the store answered. */
  status?: number;
  /** S3's code, such as `SlowDown`, or the system's, such as `ECONNRESET`. */
  code: string;
  message: string;
}

interface FaultContext {
  operation: Operation;
  url: string;
  /** The store's address, or "S3". */
  store: string;
  settings: S3Settings;
}

const FULL = /StorageFull|InsufficientStorage|QuotaExceeded/;
const THROTTLED = /^(SlowDown|Throttling|RequestLimitExceeded|TooManyRequests)/;
const TRANSIENT =
  /^(RequestTimeout|IncompleteBody|InternalError|OperationAborted|ConditionalRequestConflict|ClockCorrected)$/;
const NETWORK = /^(E[A-Z_]+|HPE_\w+|Stalled|TimeoutError|ERR_STREAM_\w+|ERR_SOCKET_\w+)$/;
const TLS = /CERT|^ERR_(TLS|SSL)|^EPROTO$|^UNABLE_TO_/;
const WRONG_KEYS = /^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|InvalidTokenId)$/;
const WRONG_REGION = /^(PermanentRedirect|AuthorizationHeaderMalformed|InvalidRegion)$/;

export function faultOf(error: unknown): Fault {
  const { name = "Error", $metadata } = Object(error) as {
    name?: string;
    $metadata?: { httpStatusCode?: number; clockSkewCorrected?: boolean };
  };
  const code = $metadata?.clockSkewCorrected ? "ClockCorrected" : (errorCode(error) ?? name);
  return { status: $metadata?.httpStatusCode, code, message: messageOf(error).split("\n")[0]! };
}

export function isThrottled({ status, code }: Fault): boolean {
  return status === 429 || THROTTLED.test(code);
}

export function isTransient(fault: Fault): boolean {
  const { status, code } = fault;
  if (FULL.test(code) || TLS.test(code) || status === 507 || status === 501) return false;
  if (isThrottled(fault) || TRANSIENT.test(code)) return true;
  if (status === undefined) return NETWORK.test(code) && !/^ERR_(?!STREAM|SOCKET)/.test(code);
  // A success that failed is a reply that broke off, and so is an error whose own body did.
  return status >= 500 || status === 408 || status < 300 || code === "ECONNRESET" || code === "Stalled";
}

export function describeFault({ status, code, message }: Fault, { credentials }: S3Settings): string {
  const secrets = Object.values(credentials ?? {}).filter((secret) => typeof secret === "string");
  const text = secrets.reduce((rest, secret) => rest.replaceAll(secret, "***"), message);
  const said = text && !text.startsWith("Unknown") ? `: ${truncate(text, 300).replace(/\.$/, "")}` : "";
  return `${status === undefined ? "" : `HTTP ${status} `}${code}${said}`;
}

function keysIn({ secretName }: S3Settings): string {
  return `AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY${secretName ? ` in the Secret "${secretName}"` : ""}`;
}

type Explanation = [reason: string, cause: string];

function explainAccess({ status, code }: Fault, { store, settings }: FaultContext): Explanation | undefined {
  const keys = keysIn(settings);
  if (code === "CredentialsProviderError") {
    const fix = `Set ${keys}, or AWS_PROFILE; on a cluster, name a Secret that holds them in secretName`;
    return ["StorageAccessDenied", `no credentials were found. ${fix}`];
  }
  if (WRONG_KEYS.test(code))
    return ["StorageAccessDenied", `${store} refused the keys (${code}). Check ${keys}`];
  if (code === "RequestTimeTooSkewed") {
    return ["StorageAccessDenied", `this machine's clock is too far from that of ${store}. Set it right`];
  }
  if (status !== 401 && status !== 403) return undefined;
  return [
    "StorageAccessDenied",
    `${store} denied access. Check ${keys}, and what the bucket's policy allows them`,
  ];
}

function explain(fault: Fault, context: FaultContext): Explanation {
  const { status, code } = fault;
  const { store, url, settings } = context;
  const detail = describeFault(fault, settings);
  if (code === "NoSuchBucket") {
    const cause = `${store} has no bucket "${locate(url).Bucket}". Create it, or check its name and AWS_ENDPOINT_URL`;
    return ["BucketNotFound", cause];
  }
  if (FULL.test(code) || status === 507) {
    return ["DiskFull", `${store} is out of space or quota (${code}). Free some space and run the job again`];
  }
  if (TLS.test(code)) {
    const fix =
      "Check http:// or https:// in AWS_ENDPOINT_URL, or name a private authority in NODE_EXTRA_CA_CERTS";
    return ["StorageUnreachable", `TLS with ${store} failed (${code}). ${fix}`];
  }
  if (WRONG_REGION.test(code) || status === 301) {
    return ["StorageError", `${store} answered ${detail}. Set AWS_REGION to the bucket's region`];
  }
  return explainAccess(fault, context) ?? ["StorageError", `the request to ${store} failed with ${detail}`];
}

/** A fault that a retry cannot fix. Callers that expect one, such as a 412, find it in `fault`. */
export class S3Error extends JobError {
  readonly fault: Pick<Fault, "status" | "code">;

  constructor(fault: Fault, context: FaultContext) {
    const missing = fault.code === "NoSuchKey" || fault.code === "NotFound";
    const [reason, cause] = explain(fault, context);
    super(
      missing ? "ObjectNotFound" : reason,
      missing ? objectNotFound(context.url).message : `Cannot ${context.operation} ${context.url}: ${cause}.`,
    );
    this.fault = { status: fault.status, code: fault.code };
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof S3Error && statuses.includes(error.fault.status ?? 0);
}

export function retriesExhausted(
  fault: Fault,
  { operation, url, store, settings }: FaultContext,
  tried: string,
): JobError {
  const [reason, state, fix] =
    fault.status === undefined
      ? ["StorageUnreachable", "could not be reached", "Check AWS_ENDPOINT_URL, and that the store is up"]
      : ["StorageUnavailable", "kept failing", "Check the store's health and load"];
  const cause = `${store} ${state} in ${tried} (${describeFault(fault, settings)})`;
  return new JobError(reason, `Cannot ${operation} ${url}: ${cause}. ${fix}, then run the job again.`);
}
