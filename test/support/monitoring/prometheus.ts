import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { ROOT, tempDir, waitFor } from "../jobs.ts";

export interface Series {
  metric: Record<string, string>;
  values: [seconds: number, value: string][];
}

function program(name: string): string {
  execFileSync(join(ROOT, "test/setup/prometheus.sh"));
  return join(ROOT, ".cache/tools/prometheus/bin", name);
}

export function promtool(args: string[], input = ""): { code: number | null; output: string } {
  const { status, stdout, stderr } = spawnSync(program("promtool"), args, {
    cwd: ROOT,
    input,
    encoding: "utf8",
  });
  return { code: status, output: stdout + stderr };
}

/** Runs a Prometheus on loopback until the test ends. */
export async function startPrometheus(config: object) {
  const cwd = tempDir({ "prometheus.yml": JSON.stringify(config) });
  const server = spawn(
    program("prometheus"),
    ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"],
    { cwd },
  );
  let log = "";
  server.stderr.setEncoding("utf8").on("data", (text: string) => (log += text));
  const exited = once(server, "exit");
  onTestFinished(async () => {
    server.kill("SIGKILL");
    await exited;
  });
  const address = await waitFor(() => {
    if (server.exitCode !== null) throw new Error(`Prometheus did not start:\n${log}`);
    return log.includes("Server is ready") ? /msg="Listening on" address=(\S+)/.exec(log)?.[1] : undefined;
  });
  const start = String(Math.floor(Date.now() / 1000));

  async function api<Data>(path: string, parameters: Record<string, string> = {}): Promise<Data> {
    const reply = await fetch(
      `http://${address}/api/v1/${path}?${new URLSearchParams(parameters).toString()}`,
    );
    const { data, error } = (await reply.json()) as { data: Data; error?: string };
    if (error) throw new Error(`${JSON.stringify(parameters)}: ${error}`);
    return data;
  }

  /** A query over all the time since the server started, as a chart would make it. */
  async function range(query: string): Promise<Series[]> {
    const end = String(Math.ceil(Date.now() / 1000));
    return (await api<{ result: Series[] }>("query_range", { query, start, end, step: "1" })).result;
  }

  return { api, range };
}
