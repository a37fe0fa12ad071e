// The `headrace` command. Each subcommand is loaded only when it is run, so that none pays for another's libraries.
import { existsSync, readFileSync } from "node:fs";
import { JobError } from "../support/errors.ts";
import { suggestion } from "../support/suggest.ts";
import { EXIT, exitCodeOf, HelpRequested } from "./options.ts";
import { printable } from "./terminal/text.ts";

interface Command {
  /** A command without one is started by pods, and is left out of the help. */
  summary?: string;
  needsKubernetes?: boolean;
  load(): Promise<{ main(args: string[]): Promise<number> }>;
}

/** The Kubernetes client does not load on anything older. */
const KUBERNETES_NODE = 22;

const COMMANDS = new Map<string, Command>([
  ["run", { summary: "Run a job on this machine, or resume it", load: () => import("./commands/run.ts") }],
  ["validate", { summary: "Report every error in a manifest", load: () => import("./commands/validate.ts") }],
  ["explain", { summary: "Print a job's physical plan", load: () => import("./commands/explain.ts") }],
  [
    "builtins",
    { summary: "List the built-in stages, or describe one", load: () => import("./commands/builtins.ts") },
  ],
  [
    "lineage",
    { summary: "Show where an output file came from", load: () => import("./commands/lineage.ts") },
  ],
  [
    "submit",
    {
      summary: "Run a job on a cluster, with its local modules",
      needsKubernetes: true,
      load: () => import("./commands/submit.ts"),
    },
  ],
  [
    "status",
    { summary: "Show a job on a cluster", needsKubernetes: true, load: () => import("./commands/status.ts") },
  ],
  ["operator", { needsKubernetes: true, load: () => import("../../operator/main.ts") }],
  ["driver", { needsKubernetes: true, load: () => import("../../operator/pods/driver.ts") }],
  ["executor-pod", { load: () => import("../../operator/pods/executor.ts") }],
  ["cleanup-pod", { load: () => import("../../operator/pods/cleanup.ts") }],
  ["executor", { load: () => import("../executor/main.ts") }],
]);

const LISTED = [...COMMANDS].filter(([, { summary }]) => summary);

const USAGE = `Usage: headrace COMMAND [options]

Streaming batch pipelines for ML data, on one machine or on Kubernetes.

${LISTED.map(([name, { summary }]) => `  ${name.padEnd(10)}${summary}`).join("\n")}

"headrace COMMAND --help" shows a command's options, and "headrace --version" the version.
Exit codes: 0 done, 1 failed, 2 invalid, 130 interrupted.
`;

/** Runs a command line, and ends the process once its output is written. */
export async function runAndExit(args: string[]): Promise<never> {
  const streams = [process.stdout, process.stderr];
  // `headrace … | head` closes the pipe, which is no reason to stop a job.
  for (const stream of streams) stream.on("error", () => {});
  const code = await dispatch(args).catch(report);
  await Promise.all(streams.map((stream) => new Promise((flushed) => stream.write("", flushed))));
  process.exit(code);
}

async function dispatch([name, ...args]: string[]): Promise<number> {
  if (name === undefined) return print(process.stderr, USAGE, EXIT.invalid);
  if (name === "help" && args[0] !== undefined) return dispatch([args[0], "--help"]);
  if (["--help", "-h", "help"].includes(name)) return print(process.stdout, USAGE, EXIT.done);
  if (["--version", "-v", "version"].includes(name))
    return print(process.stdout, `${version()}\n`, EXIT.done);
  const command = COMMANDS.get(name);
  if (!command) {
    const fix = /\.(ya?ml|json)$/.test(name)
      ? `Did you mean "headrace run ${name}"?`
      : suggestion(
          name,
          LISTED.map(([known]) => known),
        );
    return print(process.stderr, `"${name}" is not a command. ${fix}\n`, EXIT.invalid);
  }
  if (command.needsKubernetes && Number.parseInt(process.versions.node) < KUBERNETES_NODE) {
    const problem = `"headrace ${name}" needs Node ${KUBERNETES_NODE} or later, and this is ${process.versions.node}.\n`;
    return print(process.stderr, problem, EXIT.failed);
  }
  return (await command.load()).main(args);
}

function report(error: unknown): number {
  if (error instanceof HelpRequested) return print(process.stdout, error.message, EXIT.done);
  const text =
    error instanceof JobError ? error.message : error instanceof Error ? error.stack : String(error);
  return print(process.stderr, `${text}\n`, exitCodeOf(error));
}

function print(stream: NodeJS.WriteStream, text: string, code: number): number {
  stream.write(printable(text));
  return code;
}

function version(): string {
  // The build lies one folder deeper than the source.
  const file = ["../../package.json", "../../../package.json"]
    .map((path) => new URL(path, import.meta.url))
    .find((url) => existsSync(url));
  return (JSON.parse(readFileSync(file!, "utf8")) as { version: string }).version;
}
