// `_CONTENTS` says of a cache's folder what its key does not. It is written before the folder is committed.
import type { CacheChoice } from "../../protocol/plan.ts";
import { storageFor } from "../../storage/registry.ts";
import { joinUrl } from "../../storage/url.ts";
import { checkVersion, orUndefined } from "../../support/errors.ts";

const CONTENTS = "_CONTENTS";
const CONTENTS_VERSION = 1;

export interface Contents extends Required<Pick<CacheChoice, "files">>, Pick<CacheChoice, "isPrivate"> {
  /** The names of the folders beside it that hold the cache's other rows. */
  below?: string[];
  /** The size of each file of skipped rows, by its name. */
  letters?: Record<string, number>;
}

export function writeContents(folder: string, contents: Contents): Promise<void> {
  const text = JSON.stringify({ version: CONTENTS_VERSION, ...contents });
  return storageFor(folder).write(joinUrl(folder, CONTENTS), Buffer.from(text), { durable: true });
}

/** The first release wrote none. If it is damaged, the folder is of no use to any job. */
export async function readContents(folder: string): Promise<Contents | undefined> {
  const url = joinUrl(folder, CONTENTS);
  if (!(await storageFor(url).stat(url))) return undefined;
  const text = new TextDecoder().decode(await storageFor(url).read(url));
  const stored = orUndefined(() => JSON.parse(text) as Contents & { version: number });
  if (!stored?.files) return { files: {}, isPrivate: true };
  checkVersion(url, stored.version, CONTENTS_VERSION);
  return stored;
}
