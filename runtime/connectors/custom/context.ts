import { format } from "node:util";
import type { ReadStep, WriteStep } from "../../protocol/plan.ts";
import type { Context } from "../../protocol/stage-function.ts";
import { openObject } from "../../storage/opened-object.ts";
import { resolveUrl } from "../../storage/url.ts";
import { environment } from "../../support/environment.ts";
import { jsonSink, Logger } from "../../support/log.ts";
import { redactor } from "../../support/secrets.ts";

export interface CustomOptions {
  codeDir: string;
  signal?: AbortSignal;
  context?: Context;
}

/** The `ctx` of a custom source or sink. A worker lends its own log and random numbers; the driver has none to lend. */
export function contextOf(step: ReadStep | WriteStep, { codeDir, signal, context }: CustomOptions): Context {
  const spec = step.kind === "read" ? step.read : step.write;
  const logger = new Logger(jsonSink, { stage: step.name });
  const at = (level: "info" | "warn" | "error") => (message: string) =>
    logger.write(level, redactor(environment())(format(message)));
  return {
    args: spec.with ?? {},
    log:
      context?.log ?? Object.assign(at("info"), { info: at("info"), warn: at("warn"), error: at("error") }),
    signal: signal ?? new AbortController().signal,
    open: (url) => openObject(resolveUrl(codeDir, url), signal, spec.secretName),
    random: () => (context ?? Math).random(),
  };
}
