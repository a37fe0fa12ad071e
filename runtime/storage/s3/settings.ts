import { JobError } from "../../support/errors.ts";
import { secretEnvPrefix } from "../../support/environment.ts";

export interface S3Settings {
  /** Unset leaves the choice to the SDK. Empty means AWS itself, whatever the job's own endpoint is. */
  endpoint?: string;
  region?: string;
  /** Unset leaves the choice to the SDK's credential chain. */
  credentials?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
  /** Takes the place of that chain. It is asked again when its answer expires. */
  findCredentials?: () => Promise<NonNullable<S3Settings["credentials"]>>;
  /** Which of AWS's own endpoints to use. Unset leaves the choice to the SDK. */
  fips?: boolean;
  dualStack?: boolean;
  /** Unset means path style for any endpoint but AWS's. */
  pathStyle?: boolean;
  /** The Secret that these come from, for messages. */
  secretName?: string;
  /** A request that moves no byte for this long is sent again. */
  stallSeconds: number;
  /** How long to go on retrying without progress. */
  retrySeconds: number;
}

type Env = Record<string, string | undefined>;

function invalid(message: string): JobError {
  return new JobError("InvalidStorageSettings", message);
}

/** A stage's Secret overrides the job's variables. A local run has no Secrets, and so uses the job's. */
export function s3Settings(env: Env, secretName?: string): S3Settings {
  const prefix = secretName ? secretEnvPrefix(secretName) : "";
  // A Secret made from a file often ends in a newline.
  const first = (...names: string[]) =>
    [...names.map((name) => prefix + name), ...names]
      .map((name) => env[name]?.trim())
      .find((value) => value !== undefined);
  const own = prefix ? credentialsIn(env, prefix, secretName) : undefined;
  const pathStyle = first("AWS_S3_FORCE_PATH_STYLE");
  return {
    endpoint: checkEndpoint(first("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")),
    region: first("AWS_REGION", "AWS_DEFAULT_REGION") || undefined,
    credentials: own ?? (env.AWS_PROFILE ? undefined : credentialsIn(env, "")),
    pathStyle: pathStyle ? pathStyle.toLowerCase() !== "false" : undefined,
    secretName: own && secretName,
    stallSeconds: seconds(env, "HEADRACE_S3_STALL_SECONDS", 20),
    retrySeconds: seconds(env, "HEADRACE_S3_RETRY_SECONDS", 120),
  };
}

/** The variables that the SDK reads by itself. */
export function sdkVariables(env: Env): Env {
  return Object.fromEntries(Object.entries(env).filter(([name]) => /^(AWS_|HOME$)/.test(name)));
}

function credentialsIn(env: Env, prefix: string, secretName?: string): S3Settings["credentials"] {
  const [accessKeyId, secretAccessKey, sessionToken] = [
    "ACCESS_KEY_ID",
    "SECRET_ACCESS_KEY",
    "SESSION_TOKEN",
  ].map((name) => env[`${prefix}AWS_${name}`]?.trim() || undefined);
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken };
  if (!secretName || (!accessKeyId && !secretAccessKey)) return undefined;
  throw invalid(`The Secret "${secretName}" needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.`);
}

function checkEndpoint(endpoint: string | undefined): string | undefined {
  if (!endpoint) return endpoint;
  const url = /^https?:\/\//i.test(endpoint) && URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (url && !url.username && !url.password) return endpoint;
  // The value is not repeated, since it may hold a password.
  throw invalid(
    "AWS_ENDPOINT_URL must start with http:// or https:// and hold no user or password, as in http://minio:9000.",
  );
}

function seconds(env: Env, name: string, fallback: number): number {
  const value = Number(env[name] || fallback);
  if (value > 0 && value <= 86_400) return value;
  throw invalid(`${name} is "${env[name]}". Set it to a number of seconds above 0, up to a day.`);
}
