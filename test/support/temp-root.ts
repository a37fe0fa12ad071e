import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Vitest's global set-up: one folder for every `tempDir`, since its workers end without exit hooks. */
export default function setup(): () => void {
  const root = mkdtempSync(join(tmpdir(), "headrace-test-"));
  process.env.HEADRACE_TEST_DIR = root;
  return () => rmSync(root, { recursive: true, force: true });
}
