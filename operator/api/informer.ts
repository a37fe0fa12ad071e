import { setTimeout as sleep } from "node:timers/promises";
import type { Watch } from "@kubernetes/client-node";
import { deferred } from "../../runtime/support/async.ts";
import { messageOf } from "../../runtime/support/errors.ts";
import type { Logger } from "../../runtime/support/log.ts";
import { type ApiClient, ApiError, hasCode } from "./client.ts";
import { collectionPath, type Kind, type KubeObject } from "./resources.ts";
import { slim, type Store } from "./store.ts";

/** The library drops a watch that is silent for 30 s, so the server is asked to end it before that. */
const WATCH_SECONDS = 25;
const PAUSE_MS = { least: 200, most: 5000 };

interface InformerOptions<T extends KubeObject> {
  api: ApiClient;
  watch: Watch;
  kind: Kind;
  namespace?: string;
  labelSelector?: string;
  store: Store<T>;
  log: Logger;
  signal: AbortSignal;
}

/**
 * Keeps a store in step with the cluster until `signal` ends it, and resolves once the first list is in it.
 * The library's informer gives up after a reset or a 500.
 */
export function startInformer<T extends KubeObject>(options: InformerOptions<T>): Promise<void> {
  return new Promise((resolve) => void follow(options, resolve));
}

async function follow<T extends KubeObject>(options: InformerOptions<T>, onListed: () => void) {
  const cursor: { version?: string } = {};
  let pause = PAUSE_MS.least;
  while (!options.signal.aborted) {
    try {
      cursor.version ??= await list(options);
      onListed();
      await watchOnce(options, cursor);
      pause = PAUSE_MS.least;
    } catch (error) {
      if (options.signal.aborted) return;
      if (hasCode(error, 410)) cursor.version = undefined;
      else options.log.warn(`The watch on ${options.kind.kind} broke and will resume: ${messageOf(error)}`);
      pause = Math.min(pause * 2, PAUSE_MS.most);
    }
    await sleep(pause);
  }
}

async function list<T extends KubeObject>(options: InformerOptions<T>): Promise<string> {
  const { api, kind, namespace, labelSelector, store } = options;
  const objects: T[] = [];
  let version = "0";
  for await (const page of api.list<T>(kind, namespace, { labelSelector })) {
    objects.push(...page.items.map(slim));
    version = page.resourceVersion;
  }
  store.listed(objects, version);
  return version;
}

async function watchOnce<T extends KubeObject>(
  { watch, kind, namespace, labelSelector, store, signal }: InformerOptions<T>,
  cursor: { version?: string },
): Promise<void> {
  const ended = deferred<unknown>();
  const onEvent = (type: string, object: T & { code: number; message: string }) => {
    if (type === "ERROR") return ended.resolve(new ApiError(object.code, object.message));
    cursor.version = object.metadata.resourceVersion;
    store.watched(type, object);
  };
  const query = {
    labelSelector,
    resourceVersion: cursor.version,
    allowWatchBookmarks: true,
    timeoutSeconds: WATCH_SECONDS,
  };
  const request = await watch.watch(collectionPath(kind, namespace), query, onEvent, ended.resolve);
  const stop = () => ended.resolve(undefined);
  if (signal.aborted) stop();
  signal.addEventListener("abort", stop);
  const error = await ended.promise;
  signal.removeEventListener("abort", stop);
  request.abort();
  if (!error) return;
  const { statusCode } = error as { statusCode?: number };
  throw statusCode ? new ApiError(statusCode, messageOf(error)) : error;
}
