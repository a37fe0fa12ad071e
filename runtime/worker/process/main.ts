import { writeSync } from "node:fs";
import * as nodeModule from "node:module";
import { Socket } from "node:net";
import {
  COMMAND_FD,
  readLines,
  REPORT_FD,
  toLine,
  type WorkerCommand,
  type WorkerReport,
} from "../../protocol/worker-channel.ts";
import { errorCode } from "../../support/errors.ts";
import { describeThrown } from "../../support/user-code.ts";
import { createBoard, Watch } from "../failures/call-monitor.ts";
import { startWatchdog } from "../failures/watchdog.ts";
import { captureConsole } from "../user-output.ts";
import { Worker } from "./worker.ts";

/** The worker leads a process group, which holds whatever its stages have started. */
function endWithChildren(): void {
  process.kill(-process.pid, "SIGKILL");
}

function report(...reports: WorkerReport[]): void {
  const bytes = Buffer.from(reports.map(toLine).join(""));
  for (let written = 0; written < bytes.length;) {
    try {
      written += writeSync(REPORT_FD, bytes, written);
    } catch (error) {
      if (errorCode(error) !== "EAGAIN") endWithChildren();
    }
  }
  // A user's `exit` handlers run. The executor ends any children that are left.
  if (reports.at(-1)?.kind === "closed") process.exit(0);
}

function die(error: unknown): void {
  const cause = `stopped on an uncaught error: ${describeThrown(error, worker?.context.codeDir ?? "/")}`;
  report({ kind: "dying", cause });
  process.exit(1);
}

const board = createBoard();
const watch = new Watch(board);
let worker: Worker | undefined;

startWatchdog(board, Number(process.argv[2]));
process.on("exit", () => watch.blameNow());
process.on("uncaughtException", die);
process.on("unhandledRejection", die);
captureConsole(
  () => worker?.logFields ?? {},
  (entry) => report({ kind: "log", entry }),
);

const commands = new Socket({ fd: COMMAND_FD, writable: false });
commands.on("error", endWithChildren).on("close", endWithChildren);
readLines(commands, (line) => {
  const command = JSON.parse(line) as WorkerCommand;
  if (command.kind === "join") worker = new Worker(command.context, watch, report);
  else worker?.handle(command);
});

// Node would save the cache only at exit, too late for the workers that start next.
nodeModule.flushCompileCache?.();
