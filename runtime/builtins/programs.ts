import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { environment } from "../support/environment.ts";
import { InvalidJobError } from "../support/errors.ts";

export function findProgram(name: string, stage: string): string {
  const folders = (environment().PATH ?? "").split(delimiter).filter(Boolean);
  const path = folders.map((folder) => resolve(folder, name)).find(isProgram);
  if (path) return path;
  throw new InvalidJobError(
    "DependencyMissing",
    `Stage "${stage}" needs ${name}, which is not on the PATH. Install it (\`apt-get install ${name}\` or ` +
      `\`brew install ${name}\`), or on a cluster give the pool an image that has it.`,
  );
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
