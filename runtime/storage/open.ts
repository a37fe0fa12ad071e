import { JobError } from "../support/errors.ts";
import { folderStorage } from "./folder.ts";
import type { Storage } from "./storage.ts";
import { hasScheme } from "./url.ts";

export { takeStorageUsage } from "./usage.ts";

export function storageFor(url: string, _options: { secretName?: string } = {}): Storage {
  if (!hasScheme(url)) return folderStorage;
  throw new JobError("InvalidUrl", `Storage is a path, not ${url.slice(0, url.indexOf(":"))}://.`);
}
