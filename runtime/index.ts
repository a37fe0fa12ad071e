export type { Row, Tensor } from "./arrow/model.ts";
export { Consumer, type ConsumerOptions } from "./serve/client.ts";
export type { Context } from "./protocol/stage-function.ts";
