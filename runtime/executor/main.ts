import { realpathSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { InvalidJobError } from "../support/errors.ts";
import { jsonSink, Logger } from "../support/log.ts";
import { Executor } from "./executor.ts";
import { readSettings } from "./settings.ts";

/** Runs an executor with the settings in the environment, until the driver or a signal ends it. */
export async function main(args: string[]): Promise<number> {
  const log = new Logger(jsonSink);
  let configured: ReturnType<typeof readSettings>;
  try {
    if (args.length > 0) throw new InvalidJobError("InvalidArguments", "An executor takes no arguments.");
    configured = readSettings(process.env);
  } catch (error) {
    if (!(error instanceof InvalidJobError)) throw error;
    log.error(error.message);
    return 2;
  }
  const { settings, token } = configured;
  const executor = new Executor(settings, token, log.with({ job: settings.job, executor: settings.name }));
  process.on("exit", () => executor.killWorkers());
  process.on("SIGTERM", () => executor.drain());
  // Ctrl-C reaches the whole foreground group. In a local run, the parent decides what it means.
  process.on("SIGINT", () => settings.exitWithParent || executor.drain());
  // A reader of the log that has gone is no reason to stop working.
  process.stderr.on("error", () => {});
  if (settings.exitWithParent) {
    process.stdin.on("error", () => process.exit(0));
    process.stdin.on("end", () => process.exit(0)).resume();
  }
  const exitCode = await executor.run();
  if (settings.exitWithParent) process.stdin.destroy();
  return exitCode;
}

if (process.argv[1] && realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  process.exit(await main(process.argv.slice(2)));
}
