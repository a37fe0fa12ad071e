import { BUILTINS } from "../../runtime/spec/builtins/catalog.ts";
import { jobSpecSchema } from "../../runtime/spec/schema/job.ts";
import {
  fieldEntries,
  type FieldEntry,
  type JsonSchema,
  jsonSchemaOf,
} from "../../runtime/spec/schema/json-schema.ts";
import { statusSchema } from "../../runtime/spec/schema/status.ts";

const MARK = "<!-- The rest of this page is generated from runtime/spec by `make generate`. -->";

/** Mappings with a table of their own. The fields of the others follow their parent, with dotted names. */
const SECTIONS: Record<string, string> = {
  stages: "Stage",
  read: "read",
  map: "map, flatMap and filter",
  flatMap: "map, flatMap and filter",
  filter: "map, flatMap and filter",
  mapBatches: "mapBatches",
  write: "write",
  serve: "serve",
  executors: "Pool",
};

/** Keeps the written part of the page, above the mark, and makes the rest anew. */
export function manifestPage(current: string): string {
  const sections = new Map([["spec", jsonSchemaOf(jobSpecSchema)]]);
  const parts: string[] = [];
  // The loop also visits the sections that a table adds.
  for (const [title, schema] of sections) parts.push(`### ${title}`, table(flatten(schema, "", sections)));
  const status = table(
    flatten(jsonSchemaOf(statusSchema), "").map((field) => ({ ...field, required: false })),
    false,
  );
  const statusNote = "The resource's `.status` and the output of `headrace run --json` have this one shape.";
  return page(current, ["## Fields", ...parts, "## Status", statusNote, status]);
}

export function builtinsPage(current: string): string {
  const sections = Object.entries(BUILTINS).flatMap(([name, builtin]) => {
    const traits = [
      `A \`${builtin.kind}\``,
      builtin.stateful && "stateful",
      builtin.batchSize && `${builtin.batchSize} rows a batch by default`,
      builtin.deterministic === false && "not deterministic",
      builtin.program && `needs ${builtin.program}`,
    ];
    return [
      `## ${name}`,
      `${traits.filter(Boolean).join("; ")}. ${prose(builtin.description)}`,
      table(flatten(jsonSchemaOf(builtin.args), "")),
    ];
  });
  return page(current, [
    Object.keys(BUILTINS)
      .map((name) => link(name))
      .join(" · "),
    ...sections,
  ]);
}

function page(current: string, blocks: string[]): string {
  return `${[current.split(MARK)[0]!.trimEnd(), MARK, ...blocks].join("\n\n")}\n`;
}

function flatten(schema: JsonSchema, prefix: string, sections?: Map<string, JsonSchema>): FieldEntry[] {
  return fieldEntries(schema).flatMap((field) => {
    const name = prefix + field.name;
    const isList = field.type.startsWith("list");
    const title = SECTIONS[name];
    if (!field.nested) return [{ ...field, name }];
    if (!sections || !title)
      return [{ ...field, name }, ...flatten(field.nested, `${name}${isList ? "[]" : ""}.`)];
    sections.set(title, field.nested);
    return [{ ...field, name, type: isList ? `list of ${link(title)}` : link(title, "mapping") }];
  });
}

function table(fields: FieldEntry[], withDefaults = true): string {
  const row = (cells: string[]) =>
    `| ${cells
      .filter((_, index) => withDefaults || index !== 2)
      .map((cell) => cell.replaceAll("|", "\\|"))
      .join(" | ")} |`;
  return [
    row(["Field", "Type", "Default", "Meaning"]),
    row(["---", "---", "---", "---"]),
    ...fields.map((field) =>
      row([
        `\`${field.name}\``,
        field.type,
        field.required ? "required" : field.default ? `\`${field.default}\`` : "",
        prose(field.description),
      ]),
    ),
  ].join("\n");
}

/** Outside code, Markdown would take `list<string>` for a tag. */
function prose(text: string): string {
  return text.replace(/`[^`]*`|</g, (found) => (found === "<" ? "&lt;" : found));
}

function link(heading: string, label = heading): string {
  return `[${label}](#${heading
    .toLowerCase()
    .replace(/[^\w ]/g, "")
    .replaceAll(" ", "-")})`;
}
