// The parser for users' TypeScript and JavaScript.
import { createRequire } from "node:module";
import type { Node, ParseResult, ParserOptions } from "oxc-parser";

/** Loaded on first use, so that a job without JavaScript modules does not wait for it. */
function oxc(): typeof import("oxc-parser") {
  return createRequire(import.meta.url)("oxc-parser");
}

export function parse(path: string, text: string, options: ParserOptions): ParseResult {
  return oxc().parseSync(path, text, { preserveParens: false, ...options });
}

/** Visits every node below `root`, in no set order. It does not recurse, because generated code can nest deeply. */
export function walk(root: Node, visit: (node: Node, parent: Node) => void): void {
  const { visitorKeys } = oxc();
  const pending = [root];
  for (let parent; (parent = pending.pop());) {
    for (const key of visitorKeys[parent.type]!) {
      const value: Node | (Node | null)[] | null = Reflect.get(parent, key);
      for (const child of Array.isArray(value) ? value : [value]) {
        if (!child) continue;
        visit(child, parent);
        pending.push(child);
      }
    }
  }
}
