import { spawnSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { ROOT, tempDir } from "../../support/jobs.ts";
import { COMPAT } from "./recording.ts";

/** Compiles a program that uses each exported type against a checkout. */
export function compileProgram(root: string): { status: number | null; errors: string } {
  const config = {
    extends: join(root, "tsconfig.json"),
    compilerOptions: {
      noEmit: true,
      declaration: false,
      rootDir: "/",
      typeRoots: [join(root, "node_modules/@types")],
      paths: { headrace: [join(root, "runtime/index.ts")] },
    },
    include: ["program.mts"],
  };
  const dir = tempDir({ "tsconfig.json": JSON.stringify(config) });
  cpSync(join(COMPAT, "jobs/program.mts"), join(dir, "program.mts"));
  const { status, stdout } = spawnSync(join(ROOT, "node_modules/.bin/tsc"), ["-p", dir], {
    encoding: "utf8",
  });
  return { status, errors: stdout };
}
