import type { Builtin } from "./builtin.ts";
import { COLUMN_BUILTINS } from "./columns.ts";
import { MEDIA_BUILTINS } from "./media.ts";
import { NETWORK_BUILTINS } from "./network.ts";
import { ONNX_BUILTINS } from "./onnx.ts";
import { TEXT_BUILTINS } from "./text.ts";

export type { Builtin };

const ALL = {
  ...MEDIA_BUILTINS,
  ...TEXT_BUILTINS,
  ...ONNX_BUILTINS,
  ...NETWORK_BUILTINS,
  ...COLUMN_BUILTINS,
};

export type BuiltinName = keyof typeof ALL;

/** The stages that `use` can name. It has no prototype, so `use: constructor` finds nothing. */
export const BUILTINS: Record<string, Builtin> = Object.setPrototypeOf({ ...ALL }, null);
