import { BUILTINS } from "../../runtime/spec/builtins/catalog.ts";
import { jobSchema, KIND } from "../../runtime/spec/schema/job.ts";
import { type JsonSchema, jsonSchemaOf } from "../../runtime/spec/schema/json-schema.ts";
import { TRANSFORMS } from "../../runtime/spec/schema/stage.ts";
import { valueAt } from "../../runtime/spec/validate/errors.ts";

/** A JSON Schema for editors. Unlike the CRD, it knows the built-ins and their arguments. */
export function editorSchemaJson(): string {
  const schema = jsonSchemaOf(jobSchema);
  for (const kind of TRANSFORMS) {
    const fn = valueAt(schema, [
      "properties",
      "spec",
      "properties",
      "stages",
      "items",
      "properties",
      kind,
    ]) as JsonSchema;
    const builtins = Object.entries(BUILTINS).filter(([, builtin]) => builtin.kind === kind);
    if (builtins.length === 0) continue;
    fn.properties = {
      ...fn.properties,
      use: { ...(fn.properties!.use as JsonSchema), enum: builtins.map(([name]) => name) },
    };
    fn.allOf = builtins.map(([name, { args, description }]) => {
      const { $schema: _, ...argsSchema } = jsonSchemaOf(args);
      const usesAnother = { not: { required: ["use"], properties: { use: { const: name } } } };
      return { if: usesAnother, else: { properties: { with: { description, ...argsSchema } } } };
    });
  }
  const withoutKubernetes = (key: string, value: unknown) =>
    key.startsWith("x-kubernetes-") ? undefined : value;
  return `${JSON.stringify({ title: KIND, ...schema }, withoutKubernetes, 2)}\n`;
}
