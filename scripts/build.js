// Builds dist/. It is plain JavaScript because npm runs it, as `prepare`, under whichever Node the user has.
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** What the built code loads from beside itself: the Python worker and the live page. */
const ASSET = /\.(py|html|css|js|svg)$/;

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });
// `npm run types` checks the types.
execFileSync("tsc", ["-p", "tsconfig.json", "--noCheck"], { stdio: "inherit" });
for (const file of readdirSync("runtime", { recursive: true })) {
  if (ASSET.test(file)) cpSync(join("runtime", file), join("dist/runtime", file));
}
