import { localModelFile } from "../../../runtime/builtins/models/fetch.ts";

const ctx = { codeDir: "/", signal: new AbortController().signal };
const fromHub = (file: string) => localModelFile(`hf://Xenova/all-MiniLM-L6-v2/${file}`, ctx);

/** Paths in the machine's cache of models. Running this file fills it. */
export const MINI_LM = {
  tokenizer: await fromHub("tokenizer.json"),
  model: await fromHub("onnx/model.onnx"),
};
