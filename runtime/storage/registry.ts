import { isDeepStrictEqual } from "node:util";
import { environment } from "../support/environment.ts";
import { JobError } from "../support/errors.ts";
import { folderStorage } from "./local/store.ts";
import { type S3Settings, s3Settings, sdkVariables } from "./s3/settings.ts";
import type { Storage } from "./storage.ts";
import { hasScheme, isS3Url } from "./url.ts";

export { takeStorageUsage } from "./usage.ts";

/** One client, and so one pool of connections, for each endpoint and set of keys. */
const stores = new Map<string, Storage>();

/** The storage that `url` lies in. `secretName` is a stage's own Secret of AWS variables. */
export function storageFor(url: string, secretName?: string): Storage {
  if (!hasScheme(url)) return folderStorage;
  if (!isS3Url(url)) {
    const scheme = url.slice(0, url.indexOf(":"));
    throw new JobError(
      "InvalidUrl",
      `Storage is a path or an s3:// URL, not ${scheme}://. For another store that speaks S3, set AWS_ENDPOINT_URL.`,
    );
  }
  const env = environment();
  const settings = s3Settings(env, secretName);
  // The SDK's variables matter only for what the settings leave open.
  const isComplete = settings.endpoint && settings.credentials;
  const key = JSON.stringify([settings, isComplete ? {} : sdkVariables(env)]);
  if (!stores.has(key)) stores.set(key, lazyS3Storage(settings, env));
  return stores.get(key)!;
}

async function openS3(settings: S3Settings, env: NodeJS.ProcessEnv): Promise<Storage> {
  const { s3Storage } = await import("./s3/store.ts");
  if (isDeepStrictEqual(sdkVariables(env), sdkVariables(process.env))) return s3Storage(settings);
  const { withSdkDefaults } = await import("./s3/sdk-defaults.ts");
  return s3Storage(await withSdkDefaults(settings, env));
}

/** The SDK takes a fifth of a second to load, so that waits for the first request. */
function lazyS3Storage(settings: S3Settings, env: NodeJS.ProcessEnv): Storage {
  let loading: Promise<Storage> | undefined;
  const load = () => (loading ??= openS3(settings, env));
  return {
    read: async (...args) => (await load()).read(...args),
    async *stream(...args) {
      yield* (await load()).stream(...args);
    },
    write: async (...args) => (await load()).write(...args),
    create: async (...args) => (await load()).create(...args),
    stat: async (...args) => (await load()).stat(...args),
    async *list(...args) {
      yield* (await load()).list(...args);
    },
    move: async (...args) => (await load()).move(...args),
    remove: async (...args) => (await load()).remove(...args),
    removeFolder: async (...args) => (await load()).removeFolder(...args),
    removeUnfinished: async (...args) => (await load()).removeUnfinished(...args),
  };
}
