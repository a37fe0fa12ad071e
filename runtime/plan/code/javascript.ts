// Reads what a TypeScript or JavaScript module imports and exports, without running it.
import { type Node, parseSync, type ParseResult, Visitor } from "oxc-parser";

/** What a module's text says about one of its exports. It is `missing` only when that is certain. */
export type Export =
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
    const options = { sourceType: "unambiguous", preserveParens: false } as const;
    return (this.#parsed ??= parseSync(this.#path, this.#text, options));
  }

  /** The relative specifiers of its imports: static, dynamic, of types, and through `require`. */
  localImports(): string[] {
    // Bundles and generated data are large, and most have no relative specifier, so they need no parsing.
    if (!/["']\.\.?[/"']/.test(this.#text)) return [];
    const specifiers: string[] = [];
    const add = (source: Node | null | undefined): void => {
      if (source?.type === "BinaryExpression") add(source.left);
      if (source?.type === "Literal" && typeof source.value === "string") specifiers.push(source.value);
    };
    const addSource = ({ source }: { source: Node | null }) => add(source);
    new Visitor({
      ImportDeclaration: addSource,
      ImportExpression: addSource,
      ExportAllDeclaration: addSource,
      ExportNamedDeclaration: addSource,
      TSImportType: addSource,
      TSExternalModuleReference: ({ expression }) => add(expression),
      CallExpression: (call) => nameOf(call.callee) === "require" && add(call.arguments[0]),
    }).visit(this.#syntax.program);
    return specifiers.filter((specifier) => /^\.\.?(\/|$)/.test(specifier));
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
    const { locals, exports, stars, isCommonJs } = bindingsOf(this.#syntax);
    const binding = exports.get(name) ?? (isCommonJs ? locals.get(name) : undefined);
    if (binding) return resolve(binding, locals);
    const names = this.exportNames();
    // The loader also finds a name among the properties of the default export.
    const mayBeProperty = names.includes("default") && this.#text.includes(name);
    if (names.includes(name) || isCommonJs || this.#syntax.errors.length > 0) return { kind: "other" };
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

function bindingsOf({ program }: ParseResult) {
  const [locals, exports] = [new Map<string, Binding>(), new Map<string, Binding>()];
  const stars: string[] = [];
  let isCommonJs = false;
  const from = (source: { value: string }, name: string): Binding => ({
    kind: "reexport",
    specifiers: [source.value],
    name,
  });
  for (const statement of program.body)
    for (const [name, value] of declared(statement)) locals.set(name, value);
  new Visitor({
    ImportDeclaration({ source, specifiers }) {
      for (const one of specifiers) {
        if (one.type === "ImportSpecifier") locals.set(one.local.name, from(source, nameOf(one.imported)));
        if (one.type === "ImportDefaultSpecifier") locals.set(one.local.name, from(source, "default"));
      }
    },
    ExportNamedDeclaration(statement) {
      const { source, specifiers, exportKind } = statement;
      if (exportKind === "type") return;
      for (const [name, value] of declared(statement)) exports.set(name, value);
      for (const { local, exported } of specifiers)
        exports.set(nameOf(exported), source ? from(source, nameOf(local)) : local);
    },
    ExportDefaultDeclaration: ({ declaration }) => exports.set("default", declaration),
    ExportAllDeclaration({ source, exported }) {
      if (!exported) stars.push(source.value);
    },
    TSExportAssignment: ({ expression }) => exports.set("default", expression),
    AssignmentExpression({ left, right }) {
      if (left.type !== "MemberExpression") return;
      if (nameOf(left.object) === "exports") exports.set(nameOf(left), right);
      if (nameOf(left.object) === "module" && nameOf(left) === "exports") exports.set("default", right);
    },
    Identifier: ({ name }) => (isCommonJs ||= name === "exports"),
  }).visit(program);
  return { locals, exports, stars, isCommonJs };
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
