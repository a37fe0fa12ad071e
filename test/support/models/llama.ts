import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { ROOT, waitFor } from "../jobs.ts";

/** The API's base URL on a real llama.cpp server with SmolLM2, which lasts until the test ends. */
export async function startLlama(...options: string[]): Promise<string> {
  execFileSync(join(ROOT, "test/setup/llama.sh"));
  const prefix = join(ROOT, ".cache/tools/llama");
  const fixed =
    "--host 127.0.0.1 --port 0 --offline --no-webui --no-warmup --threads 1 --parallel 2 --ctx-size 1024";
  const server = spawn(
    join(prefix, "bin/llama-server"),
    ["--model", join(prefix, "chat.gguf"), ...fixed.split(" "), ...options],
    { env: { ...process.env, MKL_NUM_THREADS: "1" } },
  );
  const closed = once(server, "close");
  onTestFinished(async () => {
    server.kill("SIGKILL");
    await closed;
  });
  let log = "";
  for (const stream of [server.stdout, server.stderr])
    stream.on("data", (chunk: Buffer) => (log += chunk.toString()));
  const [, origin] = await waitFor(() => {
    if (server.exitCode !== null || server.signalCode) throw new Error(`llama-server ended:\n${log}`);
    return /server is listening on (http:\/\/127\.0\.0\.1:\d+)/.exec(log);
  });
  return `${origin}/v1`;
}
