// A ConfigMap or a bundle may be changed or deleted while a job runs, and the operator can read neither. So the first
// driver after each restart copies the code to the state folder, and the others take it from there.
import { isDeepStrictEqual } from "node:util";
import type { JobSpec } from "../../runtime/spec/schema/job.ts";
import { storageFor } from "../../runtime/storage/registry.ts";
import { joinUrl } from "../../runtime/storage/url.ts";
import { fetchCode, readConfigMap, unpack } from "./code-bundle.ts";

export interface CodePlaces {
  stateUrl: string;
  restart: number;
  /** Where the code is laid out. */
  codeDir: string;
  configMapDir: string;
}

/** Fills `codeDir` with the code that the job started with, and resolves to the same files as a bundle. */
export async function pinnedCode(
  code: NonNullable<JobSpec["code"]>,
  places: CodePlaces,
): Promise<Uint8Array> {
  // The revision holds inline files.
  if (code.files) return fetchCode(code, places);
  const storage = storageFor(places.stateUrl);
  const urlOf = (restart: number) => joinUrl(places.stateUrl, "code", `${restart}.tar.gz`);
  const url = urlOf(places.restart);
  if (await storage.stat(url)) {
    const bundle = await storage.read(url);
    await unpack(bundle, places.codeDir);
    return bundle;
  }
  const bundle = await fetchCode(code, places);
  if (!(await storage.create(url, bundle)) && Buffer.compare(await storage.read(url), bundle) !== 0)
    throw new Error("Another driver copied the job's code at the same time.");
  if (places.restart > 0) await storage.remove([urlOf(places.restart - 1)]);
  return bundle;
}

/** Call it before any of the code has run. It gives a test of whether the mounted ConfigMap now holds other code. */
export async function watchConfigMap({ codeDir, configMapDir }: CodePlaces): Promise<() => Promise<boolean>> {
  const started = await readConfigMap(codeDir);
  return async () => {
    // The kubelet may be swapping the files, and leaves none once the ConfigMap is deleted.
    const now = await readConfigMap(configMapDir).catch(() => ({}));
    return Object.keys(now).length > 0 && !isDeepStrictEqual(now, started);
  };
}
