import { once } from "node:events";
import { readFile } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { SERVE_TOKEN_ENV } from "../../protocol/executor-env.ts";
import { JobError } from "../../support/errors.ts";
import {
  type DiscoveryResponse,
  type EndpointFile,
  type ServerAddress,
  SERVE_PATH,
  SERVE_VERSION,
} from "../protocol.ts";

const ANSWER_MS = 10_000;

/** Asks the driver where the server is. It throws a `JobError` when asking again would not help. */
export class DiscoveryClient {
  readonly #endpoint: string;
  readonly #token: string | undefined;
  /** Until a driver has answered, a file that says "ended" may be an earlier run's. */
  #hasAnswered = false;
  #run: string | undefined;

  constructor(endpoint: string, token: string | undefined) {
    this.#endpoint = endpoint;
    this.#token = token ?? process.env[SERVE_TOKEN_ENV];
    if (isUrl(endpoint) && !this.#token)
      throw new JobError(
        "Unauthorized",
        `A consumer needs the job's token. Pass it, or set ${SERVE_TOKEN_ENV}.`,
      );
  }

  /** Resolves to undefined while the job has no server. */
  async locate(signal: AbortSignal): Promise<ServerAddress | undefined> {
    const { version, hub: server, ended } = await this.#ask(await this.#driver(), signal);
    this.#hasAnswered = true;
    if (version !== SERVE_VERSION) {
      const versions = `The job speaks version ${version} of the protocol, and this client ${SERVE_VERSION}.`;
      throw new JobError("VersionMismatch", `${versions} Install the client from the job's release.`);
    }
    if (ended) throw new JobError(ended.reason, ended.message);
    if (server && server.run !== (this.#run ??= server.run))
      throw new JobError(
        "JobRestarted",
        "The job has started again from its beginning. Restart the consumer too.",
      );
    return server;
  }

  async #driver(): Promise<{ url: string; token?: string }> {
    if (isUrl(this.#endpoint)) return { url: this.#endpoint, token: this.#token };
    const { url, token, ended } = JSON.parse(await readFile(this.#endpoint, "utf8")) as EndpointFile;
    if (!ended) return { url, token };
    if (this.#hasAnswered) throw new JobError(ended.reason, ended.message);
    throw new Error(`its last run is over: ${ended.message}`);
  }

  async #ask(
    { url, token }: { url: string; token?: string },
    signal: AbortSignal,
  ): Promise<DiscoveryResponse> {
    const { get } = await (url.startsWith("https:") ? import("node:https") : import("node:http"));
    const headers = { authorization: `Bearer ${token?.trim()}` };
    const request = get(url.replace(/\/$/, "") + SERVE_PATH, {
      headers,
      signal,
      agent: false,
      timeout: ANSWER_MS,
    });
    request.on("socket", (socket) => socket.unref()).on("error", () => {});
    request.on("timeout", () => request.destroy(new Error("the driver did not answer")));
    const [response] = (await once(request, "response")) as [IncomingMessage];
    const body = await text(response);
    if (response.statusCode === 200) return JSON.parse(body) as DiscoveryResponse;
    // A file may still hold the token of a run that was killed, while the next has its port.
    if (response.statusCode === 401 && isUrl(this.#endpoint))
      throw new JobError(
        "Unauthorized",
        "The job refused the token. Use the one from its Secret or its serve.json.",
      );
    throw new Error(`it answered with status ${response.statusCode}`);
  }
}

function isUrl(endpoint: string): boolean {
  return /^https?:\/\//.test(endpoint);
}
