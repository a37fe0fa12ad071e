// Finds the store that a URL belongs to. Code outside a store's folder asks the store for the property that it
// needs, and never tests for a scheme.

import type { StoreScheme } from "../spec/schema/fields.ts";
import { JobError } from "../support/errors.ts";
import { localStore } from "./local/store.ts";
import { s3Store } from "./s3/store.ts";
import type { Storage, Store } from "./storage.ts";
import { schemeOf } from "./url.ts";

/** A path, which has no scheme, belongs to `localStore`. */
const STORES: Record<StoreScheme, Store> = {
  s3: s3Store,
};

/** Gives undefined for a URL of no store, such as an `https://` one. */
export function findStore(url: string): Store | undefined {
  const scheme = schemeOf(url);
  if (scheme === undefined) return localStore;
  return Object.hasOwn(STORES, scheme) ? STORES[scheme as StoreScheme] : undefined;
}

export function storeOf(url: string): Store {
  const store = findStore(url);
  if (store) return store;
  throw new JobError(
    "InvalidUrl",
    `Storage is a path or an s3:// URL, not ${schemeOf(url)}://. For another store that speaks S3, set AWS_ENDPOINT_URL.`,
  );
}

/** The operations on the store that holds `url`. `secretName` is a stage's own Secret of credentials. */
export function storageFor(url: string, secretName?: string): Storage {
  return storeOf(url).open(secretName);
}

/** Whether `url` is in a remote store. It is false for a path, and for a URL of no store. */
export function isRemote(url: string): boolean {
  return findStore(url)?.isRemote ?? false;
}
