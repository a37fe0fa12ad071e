// The parser for users' TypeScript and JavaScript. It is Babel's, like that of the loader which will run their code.
import { createRequire } from "node:module";
import type { ParseResult, ParserOptions } from "@babel/parser";
import { orUndefined } from "../../support/errors.ts";

/** Gives nothing for text that cannot be parsed. The parser is loaded on first use, since many jobs have no JavaScript. */
export function parse(text: string, options: ParserOptions): ParseResult | undefined {
  const babel = createRequire(import.meta.url)("@babel/parser") as typeof import("@babel/parser");
  return orUndefined(() =>
    babel.parse(text, { attachComment: false, createImportExpressions: true, ...options }),
  );
}

/** Visits every node below `root`, in no set order. */
export function walk<Node extends { type: string }>(
  root: Node,
  visit: (node: Node, parent: Node) => void,
): void {
  const pending = [root];
  for (let parent; (parent = pending.pop());) {
    for (const child of Object.values<unknown>(parent).flat() as (Node | undefined)[]) {
      if (typeof child?.type !== "string") continue;
      visit(child, parent);
      pending.push(child);
    }
  }
}
