import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Outcome } from "../driver/api.ts";
import { SERVE_TOKEN_ENV } from "../protocol/executor-env.ts";
import { type EndpointFile, SERVE_VERSION } from "../serve/protocol.ts";
import { JOB_SUCCEEDED } from "../serve/server/discovery.ts";
import { environment } from "../support/environment.ts";

/** Where a local run serves, and the file that tells consumers so. Only its owner can read that. */
export interface LocalEndpoint {
  url: string;
  token: string;
  file: string;
  publish(): void;
  /** Consumers of a run that was interrupted go on waiting for the next. */
  end(outcome: Outcome): void;
}

export function localEndpoint(url: string, file: string): LocalEndpoint {
  const token = environment()[SERVE_TOKEN_ENV]?.trim() || randomBytes(32).toString("hex");

  function write(fields: Pick<EndpointFile, "token" | "ended">): void {
    const draft = `${file}.${process.pid}`;
    const content: EndpointFile = { version: SERVE_VERSION, url, ...fields };
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(draft, `${JSON.stringify(content)}\n`, { mode: 0o600 });
    renameSync(draft, file);
  }

  function end(outcome: Outcome): void {
    try {
      // A newer run may have taken the file over.
      if ((JSON.parse(readFileSync(file, "utf8")) as EndpointFile).url !== url) return;
      if (outcome.kind === "succeeded") write({ ended: JOB_SUCCEEDED });
      else if (outcome.kind === "failed") write({ ended: outcome.failure });
      else rmSync(file);
    } catch {
      // Without the file, consumers give up at their time-out.
    }
  }

  return { url, token, file, publish: () => write({ token }), end };
}
