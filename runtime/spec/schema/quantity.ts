import { z } from "zod";
import { parseQuantity } from "../quantity.ts";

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
