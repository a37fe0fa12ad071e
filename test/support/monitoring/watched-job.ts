import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { onTestFinished } from "vitest";
import type { PageState } from "../../../runtime/monitor/page-state.ts";
import { type JobOptions, type JobResult, startJob } from "../jobs.ts";

/** Starts a job with its page, and stops it when the test ends. */
export async function startWatchedJob(options: JobOptions) {
  const job = startJob({ ...options, args: ["--port", "0", ...(options.args ?? [])] });
  onTestFinished(async () => {
    job.kill("SIGINT");
    await job.done;
  });
  const [url] = await job.waitForLog(/http:\/\/127\.0\.0\.1:\d+\//);
  return { ...job, url };
}

/** What an open page is sent. */
export async function* pageStates(url: string): AsyncGenerator<PageState> {
  const input = Readable.fromWeb((await fetch(`${url}events`)).body!);
  try {
    for await (const line of createInterface({ input }))
      if (line) yield JSON.parse(line.slice("data: ".length));
  } finally {
    input.destroy();
  }
}

/**
 * Runs a long job until its start is a small part of its time, however slow the machine, and interrupts it.
 * Resolves to the bottleneck as the page, the summary and the status gave it.
 */
export async function diagnosesOf(options: JobOptions): Promise<(string | undefined)[]> {
  const job = await startWatchedJob(options);
  let rampMs: number | undefined;
  let onPage: string | undefined;
  for await (const { stages, at, startedAt, bottleneck, last } of pageStates(job.url)) {
    if (last) throw new Error(`The job ended by itself:\n${(await job.done).stderr}`);
    if (stages.every(({ steps }) => steps[0]!.rowsIn > 0)) rampMs ??= at - startedAt;
    onPage = bottleneck?.message;
    if (rampMs !== undefined && at - startedAt > 4 * rampMs) break;
  }
  job.kill("SIGINT");
  const { stderr, status }: JobResult = await job.done;
  return [onPage, /^Bound by .*/m.exec(stderr)?.[0], status.bottleneck];
}
