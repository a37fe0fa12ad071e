// Kubernetes quantities. Their schemas are in schema/quantity.ts, so that a worker can read one without loading zod.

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
