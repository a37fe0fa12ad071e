import { Worker } from "node:worker_threads";
import { WATCHDOG_FD, type WatchdogReport } from "../../protocol/worker-channel.ts";
import { BOARD } from "./call-monitor.ts";

interface WatchdogData {
  board: Float64Array;
  fields: typeof BOARD;
  fd: number;
  parent: number;
}

/** Runs as its own thread, from its source text: it can use nothing but its arguments. */
function watchdog(
  { board, fields, fd, parent }: WatchdogData,
  write: (fd: number, text: string) => void,
): void {
  const POLL_MS = 100;
  const POLLS_PER_HEARTBEAT = 5;
  const sleeper = new Int32Array(new SharedArrayBuffer(4));
  const send = (report: WatchdogReport) => write(fd, `${JSON.stringify(report)}\n`);
  let ticks = -1;
  // Counted in polls, so that time in which the whole process was suspended is not held against a call.
  let stuckMs = 0;
  try {
    for (let polls = 0; process.ppid === parent; polls++) {
      if (polls % POLLS_PER_HEARTBEAT === 0) send({ kind: "alive" });
      Atomics.wait(sleeper, 0, 0, POLL_MS);
      const [step, first, rows, emitted] = board.slice(fields.step);
      const limitMs = board[fields.limitMs]!;
      stuckMs = board[fields.ticks] === ticks ? stuckMs + POLL_MS : 0;
      ticks = board[fields.ticks]!;
      if (limitMs === 0 || stuckMs < limitMs) continue;
      send({ kind: "timedOut", calls: { step: step!, first: first!, rows: rows!, emitted: emitted! } });
      return;
    }
  } finally {
    process.kill(-process.pid, "SIGKILL");
  }
}

/**
 * Starts the thread that stays awake while a user's code blocks this one. It sends heartbeats, and ends the
 * worker and its children when a call passes its time-out or the executor is gone.
 */
export function startWatchdog(board: Float64Array, parent: number): void {
  const workerData: WatchdogData = { board, fields: BOARD, fd: WATCHDOG_FD, parent };
  // Source text starts in a third of the time that a module takes.
  const source = `(${watchdog.toString()})(require("node:worker_threads").workerData, require("node:fs").writeSync)`;
  new Worker(source, { eval: true, workerData, execArgv: [], env: {} }).unref();
}
