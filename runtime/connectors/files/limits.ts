import { GiB, MiB } from "../../support/units.ts";

/** One line of text, one CSV record or one element of a JSON array. */
export const MAX_LINE_BYTES = 64 * MiB;
export const MAX_NESTING = 48;
/** The distinct keys of a JSON object among neighbouring rows, and the columns of a CSV file. */
export const MAX_KEYS = 20_000;
export const MAX_FOOTER_BYTES = 256 * MiB;
/** The Parquet pages that hold one row. The decoder has 4 GiB for them and for what they decode to. */
export const MAX_WINDOW_BYTES = 2 * GiB;
