export type { Row, Tensor } from "./arrow/model.ts";
export { tensor } from "./arrow/tensor-value.ts";
export { Dataset } from "./dataset/dataset.ts";
export type { CustomSink, SinkContext } from "./formats/custom/sink.ts";
export type { CustomSource } from "./formats/custom/source.ts";
export type { Context } from "./protocol/stage-function.ts";
export { Consumer, type ConsumerOptions } from "./serve/client.ts";
export { JobError } from "./support/errors.ts";
