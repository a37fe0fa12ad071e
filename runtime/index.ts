export type { Row, Tensor } from "./data/types/model.ts";
export { tensor } from "./data/types/tensor.ts";
export { Dataset } from "./dataset/dataset.ts";
export type { CustomSink, SinkContext } from "./connectors/custom/sink.ts";
export type { CustomSource } from "./connectors/custom/source.ts";
export type { Context } from "./protocol/stage-function.ts";
export { Consumer, type ConsumerOptions } from "./serve/client/consumer.ts";
export { JobError } from "./support/errors.ts";
