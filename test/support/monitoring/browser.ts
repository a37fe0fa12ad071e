import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { type Browser, chromium } from "playwright-core";
import { ROOT } from "../jobs.ts";

/** The machine's Chromium, which can resolve no name and so reaches nothing but loopback. */
export function launchChromium(): Promise<Browser> {
  execFileSync(join(ROOT, "test/setup/chromium.sh"));
  const executablePath = execFileSync("sh", ["-c", 'command -v "${CHROMIUM:-chromium}"'], {
    encoding: "utf8",
  });
  return chromium.launch({
    executablePath: executablePath.trim(),
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}
