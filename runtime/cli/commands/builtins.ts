import { type Builtin, BUILTINS } from "../../spec/builtins/catalog.ts";
import { fieldEntries, jsonSchemaOf } from "../../spec/schema/json-schema.ts";
import { suggestion } from "../../support/suggest.ts";
import { EXIT, parseCommand, usageError } from "../options.ts";

const WIDTH = 100;

const COMMAND = {
  name: "builtins",
  operands: ["[NAME]"],
  about: "Lists the stages that `use` can name, or shows the arguments of one.",
  options: {},
};

export async function main(args: string[]): Promise<number> {
  const [name] = parseCommand(COMMAND, args).operands;
  const builtin = BUILTINS[name ?? ""];
  if (name !== undefined && !builtin) {
    throw usageError(`"${name}" is not a built-in. ${suggestion(name, Object.keys(BUILTINS))}`);
  }
  process.stdout.write(`${(builtin ? details(name!, builtin) : list()).join("\n")}\n`);
  return EXIT.done;
}

function list(): string[] {
  const width = Math.max(...Object.keys(BUILTINS).map((name) => name.length));
  const lines = Object.entries(BUILTINS).flatMap(([name, { kind, description }]) =>
    wrapped(description, `${name.padEnd(width)}  ${kind.padEnd("mapBatches".length)}  `),
  );
  return [...lines, "", '"headrace builtins NAME" shows the arguments of one.'];
}

function details(name: string, { kind, description, args }: Builtin): string[] {
  const fields = fieldEntries(jsonSchemaOf(args)).flatMap((field) => [
    `  ${field.name} (${[field.type, field.required && "required", field.default && `default ${field.default}`].filter(Boolean).join(", ")})`,
    ...wrapped(field.description, "      "),
  ]);
  return [`${kind}: { use: ${name}, with: { … } }`, "", ...wrapped(description, ""), "", ...fields];
}

function wrapped(text: string, lead: string): string[] {
  const lines = text.match(new RegExp(`\\S.{0,${WIDTH - lead.length - 1}}(?= |$)|\\S+`, "g")) ?? [];
  return lines.map((line, index) => (index === 0 ? lead : " ".repeat(lead.length)) + line);
}
