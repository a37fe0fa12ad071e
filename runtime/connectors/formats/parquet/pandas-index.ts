import { countWarning } from "../../../support/warnings.ts";
import { FILE } from "./footer.ts";
import { PAIR } from "./project.ts";
import { type Struct, structsAt, textAt } from "./thrift.ts";

/** pandas keeps an index of consecutive numbers in the footer alone. One with a name was a column of the user's. */
export function countLostIndex(footer: Struct, stage: string, url: string): void {
  const pair = structsAt(footer, FILE.metadata).find((one) => textAt(one, PAIR.key) === "pandas");
  if (!pair || !hasNamedRange(textAt(pair, PAIR.value))) return;
  const message =
    "with a named pandas index that is stored as a range and not as a column, and so is not read. " +
    "Write it with to_parquet(index=True).";
  countWarning({ stage, count: 1, unit: "file", message, examples: [url] });
}

function hasNamedRange(json: string): boolean {
  try {
    const { index_columns: indexes } = JSON.parse(json) as {
      index_columns: { kind?: string; name?: unknown }[];
    };
    return indexes.some(({ kind, name }) => kind === "range" && name != null);
  } catch {
    return false;
  }
}
