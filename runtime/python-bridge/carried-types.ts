import { inferType } from "../data/convert/infer.ts";
import type { ColumnType, Member } from "../data/types/column-type.ts";
import { placeOf, ValueError } from "../data/types/errors.ts";
import type { Row } from "../data/types/model.ts";
import { TypedValue } from "../data/types/typed-value.ts";

// Between fused stages there is no table to say that a new column of integers is a duration. The values say
// so instead, and must go on saying it after the next function, as the column would.

/** Kinds may be mixed in a value that a later function is to tidy. */
function typeOf(name: string, value: unknown, hint?: ColumnType): ColumnType | undefined {
  try {
    return inferType([value], hint, placeOf("", name));
  } catch (error) {
    if (error instanceof ValueError) return undefined;
    throw error;
  }
}

/** The types that the columns `names` of a function's input would have in a table. */
export function carriedTypes(input: Row, names: readonly string[]): Member[] {
  return names.flatMap((name) => {
    const type = typeOf(name, input[name]);
    return type ? { name, type } : [];
  });
}

/** Changes `output` in place, so that its columns keep the `carried` types while their values fit. */
export function keepCarried(output: Row, carried: readonly Member[]): Row {
  for (const { name, type: hint } of carried) {
    const value = Object.hasOwn(output, name) ? output[name] : null;
    const type = value === null || value instanceof TypedValue ? undefined : typeOf(name, value, hint);
    if (type?.kind === hint.kind) output[name] = new TypedValue(value, type);
  }
  return output;
}
