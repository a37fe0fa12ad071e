import { parseArgs } from "node:util";
import { InvalidJobError } from "../support/errors.ts";
import { suggestion } from "../support/suggest.ts";

export const EXIT = { done: 0, failed: 1, invalid: 2, interrupted: 130 } as const;

interface Option {
  type: "string" | "boolean";
  short?: string;
  multiple?: boolean;
  /** What the help calls its value, such as `N`. */
  value?: string;
  help: string;
}

interface CommandLine<Options> {
  name: string;
  /** The names of its arguments. One in brackets may be left out. */
  operands: readonly string[];
  about: string;
  options: Options;
}

type Values<Options> = {
  [Name in keyof Options]?: Options[Name] extends { type: "boolean" }
    ? boolean
    : Options[Name] extends { multiple: true }
      ? string[]
      : string;
};

type OptionToken = { name: string; rawName: string; value?: string; inlineValue?: boolean };

/** Thrown for `--help`. Its message is the help. */
export class HelpRequested extends Error {}

export function exitCodeOf(error: unknown): number {
  return error instanceof InvalidJobError ? EXIT.invalid : EXIT.failed;
}

export function usageError(message: string): InvalidJobError {
  return new InvalidJobError("InvalidArguments", message);
}

export function parseCommand<const Options extends Record<string, Option>>(
  command: CommandLine<Options>,
  args: string[],
): { values: Values<Options>; operands: string[] } {
  const options: Record<string, Option> = {
    ...command.options,
    help: { type: "boolean", short: "h", help: "" },
  };
  const { values, positionals, tokens } = parseArgs({ args, options, strict: false, tokens: true });
  if (values.help) throw new HelpRequested(helpFor(command));
  for (const token of tokens) if (token.kind === "option") checkOption(token, options);
  const missing = command.operands.slice(positionals.length).find((operand) => !operand.startsWith("["));
  const extra = command.operands.at(-1)?.includes("...") ? undefined : positionals[command.operands.length];
  if (missing) throw usageError(`${missing.replace("...", "")} is missing. ${usageLine(command)}`);
  if (extra !== undefined) throw usageError(`"${extra}" is one argument too many. ${usageLine(command)}`);
  return { values: values as Values<Options>, operands: positionals };
}

/** The value of a numeric option, if it was given. */
export function numberOption(
  name: string,
  text: string | undefined,
  { min, max, whole = true }: { min: number; max: number; whole?: boolean },
): number | undefined {
  if (text === undefined) return undefined;
  const value = (whole ? /^\d+$/ : /^\d*\.?\d+$/).test(text) ? Number(text) : NaN;
  if (value >= min && value <= max) return value;
  throw usageError(
    `--${name} must be a ${whole ? "whole " : ""}number from ${min} to ${max}, not "${text}".`,
  );
}

function checkOption(
  { name, rawName, value, inlineValue }: OptionToken,
  options: Record<string, Option>,
): void {
  if (!Object.hasOwn(options, name)) {
    const known = Object.keys(options).map((other) => `--${other}`);
    throw usageError(`${rawName} is not an option. ${suggestion(rawName, known)}`);
  }
  const option = options[name]!;
  if (option.type === "boolean" && value !== undefined) throw usageError(`${rawName} takes no value.`);
  if (option.type === "string" && (!value || (!inlineValue && value.startsWith("--")))) {
    throw usageError(`${rawName} needs a value: ${rawName} ${option.value ?? "VALUE"}.`);
  }
}

function usageLine({ name, operands }: CommandLine<unknown>): string {
  return `Usage: ${["headrace", name, ...operands, "[options]"].join(" ")}`;
}

function helpFor(command: CommandLine<Record<string, Option>>): string {
  const rows = Object.entries(command.options).map(([name, { short, value, help }]) => ({
    flag: `${short ? `-${short}, ` : ""}--${name}${value ? ` ${value}` : ""}`,
    help,
  }));
  const width = Math.max(0, ...rows.map(({ flag }) => flag.length));
  const lines = rows.map(({ flag, help }) => `  ${flag.padEnd(width)}  ${help}\n`).join("");
  return `${usageLine(command)}\n\n${command.about}\n${lines && `\n${lines}`}`;
}
