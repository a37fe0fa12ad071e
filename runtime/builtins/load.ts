import type { StageFunction } from "../protocol/stage-function.ts";
import type { BuiltinName } from "../spec/builtins/catalog.ts";
import { InvalidJobError } from "../support/errors.ts";

/** Each is imported on demand, so that a worker loads only the libraries of the stages that it runs. */
const LOADERS: Partial<Record<BuiltinName, () => Promise<StageFunction>>> = {};

export async function loadBuiltin(name: string): Promise<StageFunction> {
  const load = Object.hasOwn(LOADERS, name) ? LOADERS[name as BuiltinName] : undefined;
  if (load) return load();
  throw new InvalidJobError(
    "UnknownBuiltin",
    `There is no built-in stage "${name}". The built-ins are ${Object.keys(LOADERS).join(", ")}.`,
  );
}
