export type { Row, Tensor } from "./arrow/model.ts";
export type { Context } from "./protocol/stage-function.ts";
