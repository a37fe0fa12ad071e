import type { Row } from "../../arrow/model.ts";
import type { StageFunction } from "../../protocol/stage-function.ts";
import type { LlmChatArgs } from "../../spec/builtins/network.ts";
import { replaceColumn, valueIn, wrongValue } from "../row.ts";
import { LlmServer } from "./server.ts";

interface Completion {
  choices?: { message?: { content?: unknown } }[];
}

export function llmChat(): StageFunction<Row, LlmChatArgs> {
  let server: LlmServer | undefined;
  return {
    setup({ args }) {
      server = new LlmServer(args, "chat/completions");
    },

    async call(row, { args, signal }) {
      const system = args.system === undefined ? [] : [{ role: "system", content: args.system }];
      const fields = {
        messages: [...system, ...messagesIn(row, args.column)],
        max_tokens: args.maxTokens,
        temperature: args.temperature,
      };
      return replaceColumn(row, args, await server!.ask(fields, contentOf, signal));
    },

    close: () => server?.close(),
  };
}

function messagesIn(row: Row, column: string): unknown[] {
  const value = valueIn(row, column);
  if (typeof value === "string") return [{ role: "user", content: value }];
  const isMessage = (item: { role?: unknown } | null) => typeof item?.role === "string";
  if (Array.isArray(value) && value.length > 0 && value.every(isMessage)) return value.map(withoutNulls);
  throw wrongValue(column, value, "a string or a list of {role, content} messages");
}

/** Arrow gives every struct of a column the same fields, and servers refuse `name: null` or `image_url: null`. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).filter(([, field]) => field !== null);
  return Object.fromEntries(entries.map(([name, field]) => [name, withoutNulls(field)]));
}

/** Null is an answer: the model refused, called a tool or spent its tokens on reasoning. */
function contentOf({ choices }: Completion): string | null | undefined {
  const message = choices?.[0]?.message;
  if (!message) return undefined;
  const content = message.content ?? null;
  return typeof content === "string" || content === null ? content : undefined;
}
