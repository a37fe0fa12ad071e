import { z } from "zod";

export type JsonSchema = z.core.JSONSchema.JSONSchema;

/** One field of a schema, for the help and the docs. */
export interface FieldEntry {
  name: string;
  type: string;
  required: boolean;
  /** As JSON. */
  default?: string;
  description: string;
  /** The mapping that it holds, alone or as a list's item, if that has fields of its own. */
  nested?: JsonSchema;
}

/** The schema of what users write, before defaults are filled in. */
export function jsonSchemaOf(schema: z.ZodType, target: "draft-7" | "openapi-3.0" = "draft-7"): JsonSchema {
  return z.toJSONSchema(schema, {
    target,
    io: "input",
    override({ jsonSchema }) {
      // zod gives every integer these bounds, and they say nothing.
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
}

export function fieldEntries({ properties = {}, required = [] }: JsonSchema): FieldEntry[] {
  return Object.entries(properties as Record<string, JsonSchema>).map(([name, field]) => ({
    name,
    type: typeName(field),
    required: required.includes(name),
    default: field.default === undefined ? undefined : JSON.stringify(field.default),
    description: field.description ?? "",
    nested: [field, field.items as JsonSchema | undefined].find((one) => one?.properties),
  }));
}

function typeName(schema: JsonSchema): string {
  const { type, anyOf, items, additionalProperties: values } = schema;
  if (schema.const !== undefined) return String(schema.const);
  if (schema.enum) return schema.enum.join(" | ");
  const types = anyOf?.map(typeName) ?? (Array.isArray(type) ? type : undefined);
  if (types) return types.join() === "number,string" ? "quantity" : types.join(" | ");
  if (type === "array") return `list of ${typeName(items as JsonSchema)}`;
  if (type !== "object") return typeof type === "string" ? type : "any";
  const valueType = typeof values === "object" && !schema.properties ? typeName(values) : "any";
  return valueType === "any" ? "mapping" : `mapping to ${valueType}`;
}
