import { FACTS, SCHEMAS } from "../support/surface.ts";
import { compileProgram } from "../support/types.ts";
import { CHECKOUT, save } from "./release.ts";

/** A field that is named `description` is a mapping, and stays. */
const withoutProse = (key: string, value: unknown) =>
  (key === "description" && typeof value === "string") || key === "x-kubernetes-validations"
    ? undefined
    : value;

export async function surface(): Promise<void> {
  const { status, errors } = compileProgram(CHECKOUT);
  if (status !== 0) throw new Error(`The release does not compile program.mts:\n${errors}`);
  const facts: Record<string, string[]> = {};
  for (const [name, observe] of Object.entries(FACTS))
    facts[name] = [...new Set(await observe(CHECKOUT))].sort();
  save("facts", facts);
  const schemas: Record<string, unknown> = {};
  for (const [name, observe] of Object.entries(SCHEMAS)) schemas[name] = await observe(CHECKOUT);
  save("schemas", JSON.parse(JSON.stringify(schemas, withoutProse)));
}
