import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";

const PRINT_LOADED = `import { registerHooks } from "node:module";
registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) });
await import(process.argv[1]);`;

test("the driver starts without loading Arrow, since no rows pass through it", () => {
  const driver = join(import.meta.dirname, "../../runtime/driver/driver.ts");
  const loaded = execFileSync(process.execPath, [
    "--input-type=module",
    "-e",
    PRINT_LOADED,
    driver,
  ]).toString();
  expect(loaded).toContain("/runtime/scheduler/index.ts");
  expect(loaded).not.toContain("/apache-arrow/");
});
