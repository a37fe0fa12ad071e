// Amazon S3 and the stores that speak its API. The SDK takes a fifth of a second to load, so this file imports it
// only on demand.

import { isDeepStrictEqual } from "node:util";
import { lazy } from "../../support/async.ts";
import { environment } from "../../support/environment.ts";
import { getOrInsert } from "../../support/iterables.ts";
import { MiB } from "../../support/units.ts";
import type { Storage, Store } from "../storage.ts";
import { type S3Settings, s3Settings, sdkVariables } from "./settings.ts";

/** One client, and so one pool of connections, for each endpoint and set of keys. */
const opened = new Map<string, Storage>();

export const s3Store: Store = {
  isRemote: true,
  hasFolders: false,
  // It takes many requests in flight to hide the latency.
  readAhead: { chunkBytes: 4 * MiB, chunks: 4, files: 64 },
  preload: () => import("./storage.ts"),
  open(secretName) {
    const env = environment();
    const settings = s3Settings(env, secretName);
    // The SDK's variables matter only for what the settings leave open.
    const isComplete = settings.endpoint && settings.credentials;
    const key = JSON.stringify([settings, isComplete ? {} : sdkVariables(env)]);
    return getOrInsert(opened, key, () => lazyStorage(() => connect(settings, env)));
  },
};

async function connect(settings: S3Settings, env: NodeJS.ProcessEnv): Promise<Storage> {
  const { s3Storage } = await import("./storage.ts");
  if (isDeepStrictEqual(sdkVariables(env), sdkVariables(process.env))) return s3Storage(settings);
  const { withSdkDefaults } = await import("./sdk-defaults.ts");
  return s3Storage(await withSdkDefaults(settings, env));
}

/** Calls `open` at the first request, so that a job which makes none never loads the SDK. */
function lazyStorage(open: () => Promise<Storage>): Storage {
  const load = lazy(open);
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
