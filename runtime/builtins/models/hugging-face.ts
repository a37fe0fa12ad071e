import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { JobError, orUndefined } from "../../support/errors.ts";
import { failedStatus, networkFault } from "../http/retry.ts";
import type { RemoteFile } from "./cache.ts";

const SILENCE_SECONDS = 120;

/** The `HF_*` variables, with the meanings that Hugging Face's own client gives them. */
function hubSettings(env = process.env) {
  const home = env.HF_HOME || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface");
  const isOn = (value = "") => /^(1|on|yes|true)$/i.test(value);
  const timeout = Number(env.HF_HUB_DOWNLOAD_TIMEOUT);
  return {
    endpoint: (env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, ""),
    cache: env.HF_HUB_CACHE || join(home, "hub"),
    offline: isOn(env.HF_HUB_OFFLINE),
    silenceSeconds: timeout > 0 ? Math.min(timeout, 86_400) : SILENCE_SECONDS,
    token: () =>
      isOn(env.HF_HUB_DISABLE_IMPLICIT_TOKEN)
        ? undefined
        : env.HF_TOKEN?.trim() || textOf(env.HF_TOKEN_PATH || join(home, "token")),
  };
}

function textOf(path: string): string | undefined {
  return orUndefined(() => readFileSync(path, "utf8").trim());
}

function parseHubUrl(url: string): { owner: string; repo: string; revision: string; path: string[] } {
  const [owner = "", repoAndRevision = "", ...path] = url.slice("hf://".length).split("/");
  const [repo = "", revision = "main"] = repoAndRevision.split("@");
  return { owner, repo, revision: revision.replaceAll(/%2F/gi, "/"), path };
}

/** The file, if Hugging Face's own client has already put it on this machine. That cache is only ever read. */
export function inHubCache(url: string): string | undefined {
  const { owner, repo, revision, path } = parseHubUrl(url);
  const folder = join(hubSettings().cache, `models--${owner}--${repo}`);
  const file = join(folder, "snapshots", textOf(join(folder, "refs", revision)) ?? revision, ...path);
  return existsSync(file) ? file : undefined;
}

/** `url` is `hf://owner/repo[@revision]/file`. */
export function hubFile(url: string, name: string, signal: AbortSignal): RemoteFile {
  const { owner, repo, revision, path } = parseHubUrl(url);
  const parts = [owner, repo, "resolve", revision, ...path].map(encodeURIComponent);
  const address = `${hubSettings().endpoint}/${parts.join("/")}`;
  return { name, identity: address, open: () => fetchFromHub(url, address, signal) };
}

async function* fetchFromHub(url: string, address: string, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  const settings = hubSettings();
  if (settings.offline) {
    throw new JobError(
      "ModelUnavailable",
      `${url} is not in the cache, and HF_HUB_OFFLINE forbids fetching it.`,
    );
  }
  const token = settings.token();
  const silence = new AbortController();
  const giveUp = () => silence.abort(new Error(`no data for ${settings.silenceSeconds} s`));
  const timer = setTimeout(giveUp, settings.silenceSeconds * 1000);
  try {
    // fetch drops the token when it is redirected to another host, and checks the length of the body.
    const response = await fetch(address, {
      headers: token ? { authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.any([signal, silence.signal]),
    });
    if (!response.ok || !response.body) {
      await response.body?.cancel();
      const hint =
        response.status < 500 ? " Check the name, and set HF_TOKEN if it is private or gated." : "";
      const message = `Cannot fetch ${url}: the hub answered ${response.status}.${hint}`;
      throw failedStatus("ModelUnavailable", message, response.status, response.headers.get("retry-after"));
    }
    for await (const chunk of response.body) {
      timer.refresh();
      yield chunk;
    }
  } catch (error) {
    if (error instanceof JobError) throw error;
    throw networkFault("ModelUnavailable", `Cannot fetch ${url} from ${new URL(address).host}`, error, token);
  } finally {
    clearTimeout(timer);
  }
}
