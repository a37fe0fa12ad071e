import { createServer } from "node:http";
import { hostname } from "node:os";
import { KubeConfig } from "@kubernetes/client-node";
import { jsonSink, Logger } from "../runtime/support/log.ts";
import { startOperator } from "./operator.ts";
import { HEALTH_PATH } from "./pod-contract.ts";
import { settingsFrom } from "./pods/container.ts";
import { parseSettings, SETTINGS_ENV } from "./settings.ts";

/** The operator's pod. */
export async function main(): Promise<number> {
  const settings = parseSettings(settingsFrom(SETTINGS_ENV));
  const log = new Logger(jsonSink);
  const config = new KubeConfig();
  config.loadFromDefault();
  const stop = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => stop.abort());

  const { registry, ended } = await startOperator({
    config,
    settings,
    identity: hostname(),
    log,
    signal: stop.signal,
  });
  const server = createServer(({ url }, response) => {
    if (url !== "/metrics") return void response.writeHead(url === HEALTH_PATH ? 200 : 404).end();
    void registry
      .metrics()
      .then((text) => response.writeHead(200, { "content-type": registry.contentType }).end(text));
  });
  server.listen(settings.port);

  const end = await ended;
  if (end === "lost") log.error("The lease could not be renewed in time, so this replica exits.");
  // At once: a pass that is still under way must not write beside the next leader.
  return process.exit(end === "lost" ? 1 : 0);
}
