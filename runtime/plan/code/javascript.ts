// Reads what a TypeScript or JavaScript module imports and exports, without running it.
import type { ParseResult } from "@babel/parser";
import type { AssignmentExpression, Node, Program } from "@babel/types";
import { parse, walk } from "./syntax.ts";

/** Anything that looks like a relative path in quotes. Only the first quote is consumed, so one cannot hide the next. */
const RELATIVE_STRING = /(["'])(?=(\.\.?(?:\/.{0,1024}?)?)\1)/g;

/** What a module's text says about one of its exports. It is `missing` only when that is certain. */
type Export =
  | { kind: "class" | "other" | "missing" }
  /** It may come from one of these modules, under this name. */
  | { kind: "reexport"; specifiers: string[]; name: string };

/** What a name is bound to: an expression or a declaration in this module, or an export of another. */
type Binding = Node | Extract<Export, { kind: "reexport" }>;

export class JsModule {
  readonly #path: string;
  readonly #text: string;
  #parsed?: ParseResult;

  constructor(path: string, text: string) {
    this.#path = path;
    this.#text = text;
  }

  /** It is missing if the text is beyond the parser, and then the module may import or export anything. */
  get #syntax(): ParseResult | undefined {
    const language = this.#path.endsWith("ts") ? "typescript" : "jsx";
    return (this.#parsed ??= parse(this.#text, {
      sourceType: "unambiguous",
      errorRecovery: true,
      plugins: [language, "decorators-legacy", "decoratorAutoAccessors", "deprecatedImportAssert"],
    }));
  }

  /** The files that it imports by relative path: statically, dynamically, for types, or through `require`. */
  localImports(fileOf: (specifier: string) => string | undefined): string[] {
    // Bundles and generated data are large, and most name no file, so they need no parsing.
    const strings = new Set(Array.from(this.#text.matchAll(RELATIVE_STRING), (match) => match[2]!));
    const named = [...strings].filter(fileOf);
    if (named.length === 0) return [];
    const imported = new Set<string | undefined>(this.#syntax ? [] : named);
    if (this.#syntax) walk<Node>(this.#syntax.program, (node) => imported.add(specifierIn(node)));
    return named.flatMap((specifier) => (imported.has(specifier) ? fileOf(specifier)! : []));
  }

  /** The names of the values that it exports as an ES module. */
  exportNames(): string[] {
    return this.#syntax ? [...bindingsOf(this.#syntax.program).exports.keys()] : [];
  }

  exported(name: string): Export {
    if (!this.#syntax) return { kind: "other" };
    const { program, errors } = this.#syntax;
    const { locals, exports, stars } = bindingsOf(program);
    if (exports.has(name)) return resolve(exports.get(name), locals);
    const commonJs = /\bexports\b/.test(this.#text) ? commonJsExports(program) : undefined;
    if (commonJs) return resolve(commonJs.get(name) ?? locals.get(name), locals);
    // The loader also finds a name among the properties of the default export.
    const mayBeProperty = exports.has("default") && this.#text.includes(name);
    if (errors?.length) return { kind: "other" };
    if (stars.length > 0 && name !== "default") return { kind: "reexport", specifiers: stars, name };
    return { kind: mayBeProperty ? "other" : "missing" };
  }
}

/** Follows aliases such as `const B = A`, each of them once. */
function resolve(binding: Binding | undefined, locals: Map<string, Binding>): Export {
  if (binding && !("type" in binding)) return binding;
  switch (binding?.type) {
    case "ClassDeclaration":
    case "ClassExpression":
      return { kind: "class" };
    case "TSAsExpression":
    case "TSSatisfiesExpression":
      return resolve(binding.expression, locals);
    case "Identifier": {
      const next = locals.get(binding.name);
      locals.delete(binding.name);
      return resolve(next, locals);
    }
    default:
      return { kind: "other" };
  }
}

/** The specifier of a node that loads a module. */
function specifierIn(node: Node): string | undefined {
  let source: Node | null | undefined = "source" in node ? node.source : undefined;
  if (node.type === "TSImportType") source = node.argument;
  if (node.type === "TSExternalModuleReference") source = node.expression;
  if (node.type === "CallExpression" && nameOf(node.callee) === "require") source = node.arguments[0];
  while (source?.type === "BinaryExpression") source = source.left;
  return source?.type === "StringLiteral" ? source.value : undefined;
}

/** What the statements at the top level declare, import and export. */
function bindingsOf({ body }: Program) {
  const [locals, exports] = [new Map<string, Binding>(body.flatMap(declared)), new Map<string, Binding>()];
  const stars: string[] = [];
  const from = ({ value }: { value: string }, name: string): Binding => ({
    kind: "reexport",
    specifiers: [value],
    name,
  });
  for (const node of body) {
    if (node.type === "ExportDefaultDeclaration") exports.set("default", node.declaration);
    if (node.type === "TSExportAssignment") exports.set("default", node.expression);
    if (node.type === "ExportAllDeclaration") stars.push(node.source.value);
    if (node.type === "ExportNamedDeclaration" && node.exportKind !== "type") {
      for (const [name, value] of declared(node)) exports.set(name, value);
      for (const one of node.specifiers) {
        if (one.type !== "ExportSpecifier") exports.set(nameOf(one.exported), one);
        else if (one.exportKind !== "type")
          exports.set(nameOf(one.exported), node.source ? from(node.source, nameOf(one.local)) : one.local);
      }
    }
    if (node.type !== "ImportDeclaration") continue;
    for (const one of node.specifiers) {
      if (one.type === "ImportSpecifier") locals.set(one.local.name, from(node.source, nameOf(one.imported)));
      if (one.type === "ImportDefaultSpecifier") locals.set(one.local.name, from(node.source, "default"));
    }
  }
  return { locals, exports, stars };
}

/** What is last assigned to each `exports.name` and to `module.exports`, if the code uses `exports` at all. */
function commonJsExports(program: Program): Map<string, Node> | undefined {
  const assignments: AssignmentExpression[] = [];
  let usesExports = false;
  walk<Node>(program, (node) => {
    if (node.type === "AssignmentExpression") assignments.push(node);
    usesExports ||= node.type === "Identifier" && node.name === "exports";
  });
  const exports = new Map<string, Node>();
  for (const { left, right } of assignments.sort((a, b) => a.start! - b.start!)) {
    if (left.type !== "MemberExpression") continue;
    if (nameOf(left.object) === "exports") exports.set(nameOf(left), right);
    if (nameOf(left.object) === "module" && nameOf(left) === "exports") exports.set("default", right);
  }
  return usesExports ? exports : undefined;
}

/** The values that a statement declares. */
function declared(node: Node | null | undefined): [name: string, value: Node][] {
  switch (node?.type) {
    case "ExportNamedDeclaration":
    case "ExportDefaultDeclaration":
      return declared(node.declaration);
    case "ClassDeclaration":
    case "FunctionDeclaration":
    case "TSEnumDeclaration":
    case "TSModuleDeclaration":
      return node.id ? [[nameOf(node.id), node]] : [];
    case "VariableDeclaration":
      return node.declarations.flatMap(({ id, init }): [string, Node][] => {
        if (id.type === "Identifier") return [[id.name, init ?? node]];
        // A pattern's keys count too, which errs towards an export being there.
        const names: [string, Node][] = [];
        walk<Node>(id, (part) => part.type === "Identifier" && names.push([part.name, node]));
        return names;
      });
    default:
      return [];
  }
}

/** `a` for `a`, `"a"` and `b.a`, and otherwise empty. */
function nameOf(node: Node): string {
  if (node.type === "MemberExpression") return nameOf(node.property);
  return node.type === "Identifier" ? node.name : node.type === "StringLiteral" ? node.value : "";
}
