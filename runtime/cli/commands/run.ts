import type { DriverOptions, Outcome } from "../../driver/api.ts";
import { driverStatus } from "../../driver/report/status.ts";
import { type LocalRun, startLocal } from "../../local/launch.ts";
import { createMonitor } from "../../monitor/monitor.ts";
import { completionMessage, type JobCondition, type JobStatus } from "../../spec/schema/status.ts";
import { resolveUrl } from "../../storage/url.ts";
import { InvalidJobError, toFailure } from "../../support/errors.ts";
import { Logger } from "../../support/log.ts";
import {
  checkManifest,
  ON_CHANGE_OPTION,
  onChangeOption,
  SET_OPTION,
  SLOT_OPTIONS,
  slotOptions,
} from "../job-input.ts";
import { EXIT, numberOption, parseCommand } from "../options.ts";
import { commandWith } from "../same-command.ts";
import { plainSink } from "../terminal/log-line.ts";
import { showProgress } from "../terminal/progress.ts";

const COMMAND = {
  name: "run",
  operands: ["JOB.yaml"],
  about: "Runs a job on this machine. Running an interrupted job again resumes it.",
  options: {
    ...SLOT_OPTIONS,
    ...SET_OPTION,
    "state-dir": {
      type: "string",
      value: "DIR",
      help: "Where to keep the journal and partitions (default: storage.url, or .headrace)",
    },
    ...ON_CHANGE_OPTION,
    fresh: { type: "boolean", help: "Discard an interrupted run instead of resuming it" },
    port: {
      type: "string",
      value: "N",
      help: "Serve the live page and /metrics on this loopback port (0: any)",
    },
    trace: { type: "string", value: "FILE", help: "Write a timeline that Perfetto opens" },
    json: { type: "boolean", help: "Print the final status as JSON on standard output" },
  },
} as const;

const INTERRUPTED = { reason: "Interrupted", message: "Run the same command again to resume." };
const FENCED = {
  reason: "Fenced",
  message: "A newer run with the same state folder has taken the job over.",
};

type Values = ReturnType<typeof parseCommand<typeof COMMAND.options>>["values"];
type Ending = Pick<JobCondition, "type" | "reason" | "message"> & { phase: JobStatus["phase"] };

export async function main(args: string[]): Promise<number> {
  const { values, operands } = parseCommand(COMMAND, args);
  const start = new Date();
  const printStatus = (status: JobStatus, outcome: Outcome) => {
    if (values.json)
      process.stdout.write(`${JSON.stringify(finalStatus(status, outcome, start), null, 2)}\n`);
  };
  try {
    const { run, outcome } = await runJob(operands[0]!, values, commandWith(COMMAND.name, args));
    if (values.json) {
      const { snapshot, lineage } = await run.driver.committed();
      printStatus(driverStatus(snapshot, lineage), outcome);
    }
    return exitCodeFor(outcome);
  } catch (error) {
    printStatus({}, { kind: "failed", failure: toFailure(error), invalid: error instanceof InvalidJobError });
    throw error;
  }
}

async function runJob(
  file: string,
  values: Values,
  commandFor: DriverOptions["commandFor"],
): Promise<{ run: LocalRun; outcome: Outcome }> {
  const slots = slotOptions(values);
  const onChange = onChangeOption(values);
  const port = numberOption("port", values.port, { min: 0, max: 65_535 });
  const stateDir = values["state-dir"] && resolveUrl(process.cwd(), values["state-dir"]);
  const { job, dir, configMaps } = await checkManifest(file, values.set);

  const interrupted = interruption();
  let sink = plainSink(process.stderr);
  const log = new Logger((entry) => sink(entry));
  // With no port and no trace, nobody could look at what a monitor gathers.
  const monitor =
    port === undefined && !values.trace ? undefined : createMonitor({ trace: values.trace, log });
  const onRequest = port === undefined ? undefined : monitor?.onRequest;
  try {
    const run = await startLocal(job, {
      ...slots,
      dir,
      configMaps,
      stateDir,
      port,
      fresh: values.fresh,
      onChange,
      commandFor,
      ownsProcess: true,
      log,
      onRequest,
      onSpan: monitor?.onSpan,
    });
    monitor?.attach(run.driver);
    if (port !== undefined) log.info(`Watch it at http://127.0.0.1:${run.driver.port}/`);
    if (run.serve)
      log.info(`Serving at ${run.serve.url}. Give consumers ${run.serve.file}, which holds the token.`);
    const progress = showProgress(run.driver, process.stderr);
    sink = progress.logSink;
    void interrupted.then(() => run.driver.interrupt());
    const outcome = await run.outcome;
    progress.finish(outcome);
    return { run, outcome };
  } finally {
    await monitor?.close();
  }
}

/** Settles at the first signal. A second one ends the process at once, which is as safe as a crash. */
function interruption(): Promise<void> {
  let firstAt: number | undefined;
  return new Promise((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
      process.on(signal, () => {
        // npx passes on a Ctrl-C that the terminal has sent here already.
        if (Date.now() - (firstAt ??= Date.now()) > 250) process.exit(EXIT.interrupted);
        resolve();
      });
    }
  });
}

function exitCodeFor(outcome: Outcome): number {
  if (outcome.kind === "succeeded") return EXIT.done;
  if (outcome.kind === "interrupted") return EXIT.interrupted;
  return outcome.kind === "failed" && outcome.invalid ? EXIT.invalid : EXIT.failed;
}

/** Adds to the driver's status the fields that the operator owns on a cluster. */
function finalStatus(fromDriver: JobStatus, outcome: Outcome, start: Date): JobStatus {
  const end = new Date().toISOString();
  const { phase, ...condition } = endingOf(outcome, fromDriver);
  return {
    phase,
    conditions: [{ ...condition, status: "True", lastTransitionTime: end }],
    startTime: start.toISOString(),
    ...(phase !== "Suspended" && { completionTime: end }),
    ...fromDriver,
    ...(fromDriver.executors && { executors: fromDriver.executors.map((pool) => ({ ...pool, ready: 0 })) }),
  };
}

function endingOf(outcome: Outcome, status: JobStatus): Ending {
  if (outcome.kind === "succeeded")
    return { phase: "Succeeded", type: "Complete", reason: "Succeeded", message: completionMessage(status) };
  if (outcome.kind === "interrupted") return { phase: "Suspended", type: "Suspended", ...INTERRUPTED };
  return { phase: "Failed", type: "Failed", ...(outcome.kind === "failed" ? outcome.failure : FENCED) };
}
