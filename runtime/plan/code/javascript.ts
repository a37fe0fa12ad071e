// Reads what a TypeScript or JavaScript module imports and exports, without running it.
// The parser's module record is cheap. Its tree is built only when it is read, and a walk through it costs as much again.
import type { AssignmentExpression, Node, ParseResult, Program } from "oxc-parser";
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

  get #syntax(): ParseResult {
    return (this.#parsed ??= parse(this.#path, this.#text, { sourceType: "unambiguous" }));
  }

  /** The files that it imports by relative path: statically, dynamically, for types, or through `require`. */
  localImports(fileOf: (specifier: string) => string | undefined): string[] {
    // Bundles and generated data are large, and most name no file, so they need no parsing.
    const strings = new Set(Array.from(this.#text.matchAll(RELATIVE_STRING), (match) => match[2]!));
    const named = [...strings].filter(fileOf);
    if (named.length === 0) return [];
    const { staticImports, staticExports } = this.#syntax.module;
    const requests = [...staticImports, ...staticExports.flatMap(({ entries }) => entries)];
    const imported = new Set(requests.map(({ moduleRequest }) => moduleRequest?.value));
    if (named.some((specifier) => !imported.has(specifier)))
      walk(this.#syntax.program, (node) => imported.add(specifierIn(node)));
    return named.flatMap((specifier) => (imported.has(specifier) ? fileOf(specifier)! : []));
  }

  /** The names of the values that it exports as an ES module. */
  exportNames(): string[] {
    const entries = this.#syntax.module.staticExports.flatMap((statement) => statement.entries);
    const names = entries.flatMap(({ isType, exportName: { kind, name } }) =>
      isType || kind === "None" ? [] : (name ?? "default"),
    );
    return [...new Set(names)];
  }

  exported(name: string): Export {
    const { program } = this.#syntax;
    const { locals, exports, stars } = bindingsOf(program);
    if (exports.has(name)) return resolve(exports.get(name), locals);
    const commonJs = /\bexports\b/.test(this.#text) ? commonJsExports(program) : undefined;
    if (commonJs) return resolve(commonJs.get(name) ?? locals.get(name), locals);
    const names = this.exportNames();
    // The loader also finds a name among the properties of the default export.
    const mayBeProperty = names.includes("default") && this.#text.includes(name);
    if (names.includes(name) || this.#syntax.errors.length > 0) return { kind: "other" };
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
  if (node.type === "TSExternalModuleReference") source = node.expression;
  if (node.type === "CallExpression" && nameOf(node.callee) === "require") source = node.arguments[0];
  while (source?.type === "BinaryExpression") source = source.left;
  return source?.type === "Literal" ? String(source.value) : undefined;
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
    if (node.type === "ExportAllDeclaration" && !node.exported) stars.push(node.source.value);
    if (node.type === "ExportNamedDeclaration" && node.exportKind !== "type") {
      for (const [name, value] of declared(node)) exports.set(name, value);
      for (const { local, exported } of node.specifiers)
        exports.set(nameOf(exported), node.source ? from(node.source, nameOf(local)) : local);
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
  walk(program, (node) => {
    if (node.type === "AssignmentExpression") assignments.push(node);
    usesExports ||= node.type === "Identifier" && node.name === "exports";
  });
  const exports = new Map<string, Node>();
  for (const { left, right } of assignments.sort((a, b) => a.start - b.start)) {
    if (left.type !== "MemberExpression") continue;
    if (nameOf(left.object) === "exports") exports.set(nameOf(left), right);
    if (nameOf(left.object) === "module" && nameOf(left) === "exports") exports.set("default", right);
  }
  return usesExports ? exports : undefined;
}

/** The classes and variables that a statement declares. */
function declared(node: Node | null): [name: string, value: Node][] {
  switch (node?.type) {
    case "ExportNamedDeclaration":
    case "ExportDefaultDeclaration":
      return declared(node.declaration);
    case "ClassDeclaration":
      return node.id ? [[node.id.name, node]] : [];
    case "VariableDeclaration":
      return node.declarations.flatMap(({ id, init }) =>
        id.type === "Identifier" && init ? [[id.name, init]] : [],
      );
    default:
      return [];
  }
}

/** `a` for `a`, `"a"` and `b.a`, and otherwise empty. */
function nameOf(node: Node): string {
  if (node.type === "MemberExpression") return nameOf(node.property);
  return node.type === "Identifier" ? node.name : node.type === "Literal" ? String(node.value) : "";
}
