import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { scriptedDriver, snapshot, span, stage, step } from "../../test/support/monitoring/snapshots.ts";
import { Logger } from "../support/log.ts";
import { createMonitor, type MonitorOptions } from "./monitor.ts";
import { checkAccess, MAX_VIEWERS } from "./routes.ts";

const withRows = (rowsOut: number) => snapshot([stage(0, "a", { steps: [step("a", { rowsOut })] })]);

async function serve(options: MonitorOptions = {}, first = withRows(10)) {
  const monitor = createMonitor(options);
  const driver = scriptedDriver(first);
  monitor.attach(driver);
  const server = createServer(monitor.onRequest).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    driver.end({ kind: "interrupted" });
    server.close().closeAllConnections();
  });
  const get = (path: string, init?: RequestInit) =>
    fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`, init);
  return { monitor, driver, get, scrape: async (init?: RequestInit) => (await get("/metrics", init)).text() };
}

function scratchFile(name: string): string {
  const folder = mkdtempSync(join(tmpdir(), "headrace-monitor-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return join(folder, name);
}

test("a counter does not fall while rows that were rolled back are done again", async () => {
  const { driver, scrape } = await serve({ namespace: "ml" });
  const seen = [];
  for (const rows of [10, 4, 12]) {
    driver.now = withRows(rows);
    seen.push(/^headrace_stage_output_rows_total(.*)$/m.exec(await scrape())![1]);
  }
  expect(seen).toEqual([10, 10, 12].map((rows) => `{stage="a",job_name="demo",job_namespace="ml"} ${rows}`));
});

test("a driver has no stage counters until it has read its journal", async () => {
  const text = await (await serve({}, { ...withRows(0), phase: "Pending", generation: 0 })).scrape();
  expect(text).toMatch(/^headrace_job_progress_ratio/m);
  expect(text).not.toMatch(/^headrace_stage_\w+_total/m);
});

test("a name cannot break out of its label", async () => {
  const { scrape } = await serve({}, { ...withRows(1), job: 'x"} 1\nforged{a="' });
  expect(await scrape()).toContain(String.raw`headrace_buffer_bytes{job_name="x\"} 1\nforged{a=\""} 0`);
});

test("only finished attempts count as task durations", async () => {
  const { monitor, scrape } = await serve();
  monitor.onSpan(span(0, 2000));
  monitor.onSpan(span(0, 9000, { outcome: "aborted" }));
  expect(await scrape()).toMatch(/^headrace_stage_task_duration_seconds_sum\{.*\} 2$/m);
});

test("closing waits for a Prometheus to read the final counts", async () => {
  const { monitor, driver, scrape } = await serve({ lastScrapeSeconds: 600 });
  const prometheus = { headers: { "X-Prometheus-Scrape-Timeout-Seconds": "10" } };
  await scrape(prometheus);
  driver.now = withRows(77);
  let closed = false;
  const closing = monitor.close().then(() => (closed = true));
  await scrape();
  expect(closed).toBe(false);
  expect(await scrape(prometheus)).toMatch(/^headrace_stage_output_rows_total.* 77$/m);
  await closing;
});

test("an open page is told how the job ended", async () => {
  const { driver, get } = await serve();
  const events = await get("/events");
  driver.end({ kind: "failed", invalid: false, failure: { reason: "Broke", message: "It broke." } });
  const last = (await events.text()).trim().split("\n\n").at(-1)!;
  expect(JSON.parse(last.replace("data: ", ""))).toMatchObject({
    phase: "Failed",
    failure: { reason: "Broke" },
  });
});

test("one page too many is refused", async () => {
  const { get } = await serve();
  const pages = await Promise.all(Array.from({ length: MAX_VIEWERS + 1 }, () => get("/events")));
  expect(pages.map(({ status }) => status).filter((status) => status !== 200)).toEqual([429]);
});

test.each([
  ["GET", "/", 200],
  ["GET", "/main.js?x=1", 200],
  ["GET", "/missing.js", 404],
  ["GET", "/tsconfig.json", 404],
  ["GET", "/..%2fmonitor.js", 404],
  ["POST", "/", 405],
  ["DELETE", "/metrics", 405],
])("%s %s is answered with %i", async (method, path, status) => {
  const { get } = await serve();
  expect((await get(path, { method })).status).toBe(status);
});

test.each([
  { path: "/metrics", localAddress: "10.1.2.3", host: "driver.ml.svc", status: undefined },
  { path: "/", localAddress: "10.1.2.3", host: "localhost", status: 403 },
  { path: "/events", localAddress: "::ffff:127.0.0.1", host: "localhost:8080", status: undefined },
  { path: "/events", localAddress: "::1", host: "[::1]:8080", status: undefined },
  { path: "/events", localAddress: "127.0.0.1", host: "rebound.example:8080", status: 403 },
])("$path at $localAddress as $host: $status", ({ status, ...visit }) => {
  expect(checkAccess({ method: "GET", ...visit })?.status).toBe(status);
});

test("the trace has a named track for each slot, with pauses inside their task", async () => {
  const trace = scratchFile("trace.json");
  const { monitor } = await serve({ trace });
  monitor.onSpan(span(1, 5, { pauses: [[2, 9]] }));
  monitor.onSpan(span(2, 6, { task: 2 }));
  await monitor.close();
  const events: { ph: string; name: string; tid: number; ts: number; dur: number; args: { name: string } }[] =
    JSON.parse(readFileSync(trace, "utf8"));
  const track = (tid: number) =>
    events.find((one) => one.name === "thread_name" && one.tid === tid)!.args.name;
  expect(
    events.filter(({ ph }) => ph === "X").map(({ name, tid, ts, dur }) => [track(tid), name, ts, dur]),
  ).toEqual([
    ["CPU 0", "a", 1000, 4000],
    ["CPU 0", "waiting for capacity", 2000, 3000],
    ["CPU 1", "a", 2000, 4000],
  ]);
});

test("a trace that cannot be written is refused before the job starts", () => {
  expect(() => createMonitor({ trace: scratchFile("missing/trace.json") })).toThrow(/missing.*Give --trace/);
});

test("a fault in monitoring is logged once and does not reach the driver", async () => {
  const warnings: string[] = [];
  const log = new Logger(({ message }) => warnings.push(message));
  const { monitor } = await serve({ trace: scratchFile("trace.json"), log });
  monitor.onSpan(span(0, 1, { stage: 9 }));
  monitor.onSpan(span(0, 1, { stage: 9 }));
  await monitor.close();
  expect(warnings).toEqual([expect.stringContaining("the job goes on")]);
});
