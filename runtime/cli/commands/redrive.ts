import { partOf } from "../../connectors/letters/ranges.ts";
import { chooseLetters, type RedriveChoice, redriveStateUrl } from "../../driver/redrive/choose.ts";
import type { Staying } from "../../driver/redrive/select.ts";
import { manifestSteps, type Snapshot } from "../../driver/snapshot.ts";
import { jobEnvironment, localStateUrl } from "../../local/launch.ts";
import type { Job } from "../../spec/schema/job.ts";
import { resolveUrl } from "../../storage/url.ts";
import { withEnvironment } from "../../support/environment.ts";
import { InvalidJobError } from "../../support/errors.ts";
import { sumOf } from "../../support/iterables.ts";
import { suggestion } from "../../support/suggest.ts";
import { count } from "../../support/units.ts";
import { parseCommand, usageError } from "../options.ts";
import { RUN_OPTIONS, runJob } from "../run-job.ts";
import { commandWith } from "../same-command.ts";
import { oneLine } from "../terminal/text.ts";

const MAX_REASONS_SHOWN = 20;

const COMMAND = {
  name: "redrive",
  operands: ["JOB.yaml"],
  about: "Feeds a job's dead letters to the stages that rejected them, and appends the results to its sinks.",
  options: {
    ...RUN_OPTIONS,
    fresh: { type: "boolean", help: "Discard an interrupted redrive instead of resuming it" },
    from: {
      type: "string",
      multiple: true,
      value: "DIR",
      help: "Also take dead letters from a folder that the manifest no longer names. Repeatable",
    },
    stage: {
      type: "string",
      multiple: true,
      value: "OLD=NEW",
      help: "Feed the letters of a stage that has been renamed to its new name. Repeatable",
    },
  },
} as const;

/** The `redrive` member of the output of `--json`. */
interface Report {
  fedRows: number;
  recoveredRows: number;
  failedRows: number;
  /** Those that failed, and those that were not fed. */
  stayingRows: number;
  notFed: Staying[];
}

export function main(args: string[]): Promise<number> {
  const { values, operands } = parseCommand(COMMAND, args);
  return runJob(operands[0]!, values, commandWith(COMMAND.name, args), async (job, options) => {
    const stateUrl = localStateUrl(job, options);
    const from = (values.from ?? []).map((folder) => resolveUrl(process.cwd(), folder));
    const renamed = renamedStages(job, values.stage ?? []);
    const { dir: baseDir, fresh, log } = options;
    const choice = await withEnvironment({ ...process.env, ...jobEnvironment(job.spec, process.env) }, () =>
      chooseLetters(job, { baseDir, stateUrl, from, renamed, fresh, log }),
    );
    if (!choice.redrive) refuseIfUnfinished(choice.staying);
    const { redrive } = choice;
    return {
      options: redrive && { ...options, redrive, fresh: choice.fresh, stateUrl: redriveStateUrl(stateUrl) },
      onSuccess(snapshot) {
        const report = reportOf(choice, snapshot);
        process.stderr.write(`${summaryOf(report).map(oneLine).join("\n")}\n`);
        return { redrive: report };
      },
    };
  });
}

function renamedStages({ spec }: Job, pairs: string[]): Map<string, string> {
  const names = spec.stages.map(({ name }) => name);
  return new Map(
    pairs.map((pair) => {
      const [, old, name] = /^([^=]+)=(.+)$/.exec(pair) ?? [];
      if (!old || !name) throw usageError(`--stage must be OLD=NEW, not "${pair}".`);
      if (!names.includes(name))
        throw usageError(`--stage names "${name}", which is not a stage. ${suggestion(name, names)}`);
      return [old, name];
    }),
  );
}

function refuseIfUnfinished(staying: Staying[]): void {
  const unfinished = staying.find(({ reason }) => reason === "RunUnfinished");
  if (unfinished) throw new InvalidJobError("RunUnfinished", `Cannot redrive ${describeStaying(unfinished)}`);
}

function reportOf({ redrive, staying }: RedriveChoice, snapshot: Snapshot | undefined): Report {
  const fedRows = sumOf(Object.values(redrive?.letters ?? {}).flat(), (split) => partOf(split).rows);
  const failedRows = sumOf(snapshot ? manifestSteps(snapshot) : [], ({ skippedRows }) => skippedRows);
  return {
    fedRows,
    // One letter can give many rows, of which several fail further down.
    recoveredRows: Math.max(0, fedRows - failedRows),
    failedRows,
    stayingRows: failedRows + sumOf(staying, ({ rows }) => rows),
    notFed: staying,
  };
}

function describeStaying({ rows, message, file }: Staying): string {
  return `${count(rows, "row")} ${message} (See ${file}.)`;
}

function summaryOf({ fedRows, recoveredRows, failedRows, stayingRows, notFed }: Report): string[] {
  if (fedRows + stayingRows === 0) return ["There are no dead letters to redrive."];
  const recovered = `Recovered ${count(recoveredRows, "row")}.`;
  if (stayingRows === 0) return [`${recovered} No dead letter stays.`];
  const more = notFed.length - MAX_REASONS_SHOWN;
  const reasons = [
    ...(failedRows > 0 ? [`${count(failedRows, "row")} that failed again.`] : []),
    ...notFed.slice(0, MAX_REASONS_SHOWN).map(describeStaying),
    ...(more > 0 ? [`and more, for ${count(more, "other reason")} (see --json).`] : []),
  ];
  const heading = `${recovered} ${count(stayingRows, "dead letter")} ${stayingRows === 1 ? "stays" : "stay"}:`;
  return [heading, ...reasons.map((reason) => `- ${reason}`)];
}
