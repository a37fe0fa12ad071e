import { z } from "zod";

const QUANTITY = /^(\d+(?:\.\d*)?|\.\d+)(?:([KMGTPE]i|[mkMGTPE])|[eE]([+-]?\d{1,2}))?$/;
const PREFIXES = "KMGTPE";

/** A Kubernetes quantity as a manifest holds it: `2`, `500m`, `1.5G`, `128Mi`. */
export type Quantity = string | number;

/** The amount that a quantity stands for, or NaN for anything else. */
export function parseQuantity(quantity: Quantity): number {
  if (typeof quantity === "number") return quantity >= 0 && Number.isFinite(quantity) ? quantity : NaN;
  const [, digits, suffix, exponent] = QUANTITY.exec(quantity) ?? [];
  if (digits === undefined) return NaN;
  if (suffix === undefined) return Number(`${digits}e${exponent ?? 0}`);
  if (suffix === "m") return Number(digits) / 1000;
  const power = PREFIXES.indexOf(suffix.charAt(0).toUpperCase()) + 1;
  return suffix.endsWith("i") ? Number(digits) * 1024 ** power : Number(`${digits}e${3 * power}`);
}

/** A quantity in whole bytes. */
export function parseBytes(quantity: Quantity): number {
  return Math.ceil(parseQuantity(quantity));
}

function notAQuantity(input: unknown): string {
  if (input === undefined) return "is missing. Give a quantity such as 2, 500m or 128Mi.";
  const [, digits, prefix, binary] =
    /^([\d.]+) *([kmgt])(i?)b?$/i.exec(JSON.stringify(input).slice(1, -1)) ?? [];
  const fix = prefix
    ? `Write ${digits}${prefix.toUpperCase()}i${binary ? "" : ` or ${digits}${prefix.toUpperCase().replace("K", "k")}`}.`
    : "Write one such as 2, 500m or 128Mi.";
  return `is not a Kubernetes quantity. ${fix}`;
}

export const quantitySchema = z
  .union([z.number(), z.string()], { error: (issue) => notAQuantity(issue.input) })
  .refine((value) => !Number.isNaN(parseQuantity(value)), { error: (issue) => notAQuantity(issue.input) });

/** A size of at least one byte. `512m` is about half a byte, and always a mistake for `512Mi`. */
export const bytesSchema = quantitySchema.refine(
  (value) =>
    Number.isNaN(parseQuantity(value)) || (parseQuantity(value) >= 1 && !String(value).endsWith("m")),
  "must be a size of one byte or more, such as 512Mi. The suffix m means thousandths: write Mi.",
);
