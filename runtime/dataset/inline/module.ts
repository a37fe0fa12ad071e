// Turns a function that was passed to a Dataset into the source of a module that workers can import.

import { types } from "node:util";
import { InvalidJobError } from "../../support/errors.ts";
import { formatBytes, MiB } from "../../support/units.ts";
import { analyse, type Analysis, SUPER, type Use } from "./analyse.ts";
import { Closures } from "./closure.ts";
import { findBuiltin, findExport, type Package, packageOf, type Importable } from "./importable.ts";
import {
  type AnyFunction,
  copyOf,
  describeKind,
  isClass,
  isNamespace,
  isObject,
  isPlainObject,
  literalOf,
  sourceOf,
} from "./values.ts";

const MAX_MODULE_CHARS = 16 * MiB;
const MAX_DEPTH = 200;

const FIXES = {
  create:
    "Create it inside the function, or in the setup() of a class, which runs once in each worker; or pass { module }.",
  state:
    "Each worker would change its own copy, and this program would see nothing. " +
    "Return the value in the row, or keep what a worker remembers in a field of a class.",
  import:
    'Import the package inside the function, with await import("…"), or move the function to a file and pass { module }.',
  wrap: "Pass a function that is written out in full, or move it to a file and pass { module }.",
  size: "Put it in a file, and read that with ctx.open in the setup() of a class.",
};

/**
 * The text of a module whose default export is a copy of a function, class or object, with copies of all that it
 * captures. It is the same for the same code and values. What cannot be copied is refused, by name.
 */
export function inlineModule(code: object, stage: string): string {
  const writer = new ModuleWriter(stage);
  try {
    return writer.write(code);
  } finally {
    writer.close();
  }
}

/** The variables by which a value was reached, such as `["format", "config.labels"]`. Empty for the export. */
type Trail = string[];

class ModuleWriter {
  readonly #stage: string;
  readonly #imports = new Map<string, string>();
  readonly #definitions: string[] = [];
  /** The constant that holds each function, and each object that a variable refers to. */
  readonly #names = new Map<object, string>();
  /** Those that are being written, and so cannot be referred to yet. */
  readonly #open = new Set<object>();
  #hasLinks = false;
  #chars = 0;
  #inspector?: Closures;

  constructor(stage: string) {
    this.#stage = stage;
  }

  write(code: object): string {
    const name = this.#value(code, [], true);
    return [
      ...[...this.#imports].map(([clause, local]) => clause.replace("$", () => local)),
      ...(this.#hasLinks ? ["const $links = [];"] : []),
      ...this.#definitions,
      ...(this.#hasLinks ? ["for (const link of $links) link();"] : []),
      `export default ${name};\n`,
    ].join("\n");
  }

  close(): void {
    this.#inspector?.close();
  }

  get #closures(): Closures {
    return (this.#inspector ??= new Closures());
  }

  /** An expression for the value. With `isNamed`, later uses of the same object share it. */
  #value(value: unknown, trail: Trail, isNamed = false): string {
    const literal = literalOf(value);
    if (literal !== undefined) return this.#counted(literal, trail);
    if (!isObject(value) || types.isProxy(value))
      throw this.#error(trail, `is ${isObject(value) ? "a Proxy" : describeKind(value)}`, FIXES.create);
    if (this.#open.has(value)) throw this.#error(trail, "contains itself", FIXES.create);
    if (this.#open.size > MAX_DEPTH)
      throw this.#error(trail.slice(0, 1), `is nested over ${MAX_DEPTH} deep`, FIXES.size);
    const known = this.#names.get(value);
    if (known) return known;

    const name = isNamed || typeof value === "function" ? `$${this.#names.size + 1}` : undefined;
    if (name) this.#names.set(value, name);
    this.#open.add(value);
    const text =
      typeof value === "function" ? this.#function(value as AnyFunction, trail) : this.#object(value, trail);
    this.#open.delete(value);
    if (name) this.#definitions.push(`const ${name} = ${text};`);
    return name ?? text;
  }

  #object(value: object, trail: Trail): string {
    const inner = (one: unknown, key: string) =>
      this.#value(one, [...trail.slice(0, -1), `${trail.at(-1) ?? ""}${key}`]);
    if (ArrayBuffer.isView(value)) this.#counted("", trail, (value.byteLength * 4) / 3);
    const copy = copyOf(value, inner);
    if (copy !== undefined) return copy;
    const importable = trail.length > 0 && (findBuiltin(value) ?? this.#exported(value));
    if (importable) return this.#import(importable);
    if (!isPlainObject(value)) throw this.#error(trail, `is ${describeKind(value)}`, FIXES.create);
    if (
      !isNamespace(value) &&
      Object.values(Object.getOwnPropertyDescriptors(value)).some((one) => !("value" in one))
    )
      throw this.#error(trail, "has a getter or a setter", FIXES.create);
    const fields = Object.entries(value).map(([key, one]) => `${keyOf(key)}: ${inner(one, `.${key}`)}`);
    return `{ ${fields.join(", ")} }`;
  }

  /** An object that is the exports of a module, or one of them. */
  #exported(value: object): Importable | undefined {
    // `import * as fs` is known by its default export.
    const inner: unknown = isNamespace(value) && Reflect.get(value, "default");
    const importable = isObject(inner) ? findBuiltin(inner) : undefined;
    if (importable?.from?.startsWith("node:") && importable.path.length === 0)
      return { ...importable, isDefault: false };
    const members = Object.values(Object.getOwnPropertyDescriptors(value)).map((one) => one.value as unknown);
    const method = members.find((member) => typeof member === "function") as AnyFunction | undefined;
    const library = method && this.#packageOf(method);
    return library && findExport(value, library);
  }

  #packageOf(fn: AnyFunction): Package | undefined {
    return packageOf(this.#closures.fileOf(fn));
  }

  #function(fn: AnyFunction, trail: Trail): string {
    const analysis = analyse(sourceOf(fn));
    // The stage's own function may be defined anywhere: in a package that builds Datasets, too.
    const isOwn = trail.length === 0 && analysis !== undefined;
    const library = isOwn ? undefined : this.#packageOf(fn);
    const exported = !isOwn && (findBuiltin(fn) ?? (library && findExport(fn, library)));
    if (exported) return this.#import(exported);
    if (library) throw this.#error(trail, `was made by the package "${library.name}"`, FIXES.import);
    if (!analysis)
      throw this.#error(
        trail,
        "is bound, native or tied to a class, so its source does not stand alone",
        FIXES.wrap,
      );
    if (analysis.usesOuterThis)
      throw this.#error(
        trail,
        "uses the `this` around it",
        "Copy what it needs to a constant first: const { size } = this.",
      );
    const extras = isClass(fn) ? [] : [...Object.keys(fn), ...Object.keys(fn.prototype ?? {})];
    if (extras.length > 0)
      throw this.#error(trail, `has a property "${extras[0]}" that is not in its source`, FIXES.wrap);
    const bindings = this.#bindings(fn, analysis, trail);
    const source = this.#counted(analysis.expression, trail);
    return bindings.length === 0 ? source : `(() => {\n  ${bindings.join("\n  ")}\n  return ${source};\n})()`;
  }

  /** Statements that declare what a function captures. */
  #bindings(fn: AnyFunction, { uses, extendsClass }: Analysis, trail: Trail): string[] {
    const variables =
      uses.size > 0 ? this.#closures.variablesOf(fn, [...uses.keys()]) : new Map<string, unknown>();
    const bindings = [...uses].flatMap(([name, use]) =>
      variables.has(name) ? this.#binding(name, variables.get(name), use, [...trail, name]) : [],
    );
    if (!extendsClass) return bindings;
    const base = Object.getPrototypeOf(fn) as AnyFunction;
    return [...bindings, `const ${SUPER} = ${this.#value(base, [...trail, base.name])};`];
  }

  #binding(name: string, value: unknown, use: Use, trail: Trail): string {
    const isData = isObject(value) && typeof value !== "function" && !isNamespace(value);
    const isCopied = isData && (isPlainObject(value) || Symbol.iterator in value) && !findBuiltin(value);
    if (use.isAssigned || (use.isMutated && isCopied && !hasOwnMethods(value, use)))
      throw this.#error(trail, "is changed by the function", FIXES.state);
    if (name === "require" && typeof value === "function" && "resolve" in value)
      return `const require = ${this.#import({ from: "node:module", path: ["createRequire"] })}(import.meta.url);`;
    if (isObject(value) && this.#open.has(value) && this.#names.has(value)) {
      // Functions that call each other are linked once all of them exist.
      this.#hasLinks = true;
      return `let ${name}; $links.push(() => (${name} = ${this.#names.get(value)}));`;
    }
    return `const ${name} = ${this.#value(narrowed(value, use), trail, true)};`;
  }

  #import({ from, isDefault, path }: Importable): string {
    const clause = `import ${isDefault ? "$" : "* as $"} from ${JSON.stringify(from)};`;
    if (from && !this.#imports.has(clause)) this.#imports.set(clause, `$import${this.#imports.size + 1}`);
    const steps = path.map((key) => (IDENTIFIER.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`));
    return (from ? this.#imports.get(clause)! : "globalThis") + steps.join("");
  }

  #counted(text: string, trail: Trail, chars = text.length + 2): string {
    if ((this.#chars += chars) <= MAX_MODULE_CHARS) return text;
    const variable = trail.map((name) => name.split(/[.[]/)[0]!);
    throw this.#error(variable, `brings its copies to over ${formatBytes(MAX_MODULE_CHARS)}`, FIXES.size);
  }

  #error(trail: Trail, problem: string, fix: string): InvalidJobError {
    const chain = trail.map((name) => `"${name}"`).join(", which uses ");
    const subject = trail.length === 0 ? "it" : `it uses ${chain}, which`;
    return new InvalidJobError(
      "CannotReachWorker",
      `Stage "${this.#stage}": its function cannot be sent to a worker, because ${subject} ${problem}. ${fix}`,
    );
  }
}

const IDENTIFIER = /^[A-Za-z_$][\w$]*$/;

function keyOf(key: string): string {
  if (key === "__proto__") return '["__proto__"]';
  return IDENTIFIER.test(key) ? key : JSON.stringify(key);
}

/** `math.add(a, b)` calls a function of the user's, and does not add to a set. */
function hasOwnMethods(value: object, { members }: Use): boolean {
  return (
    members !== undefined &&
    [...members].every((name) => Object.hasOwn(value, name) && typeof Reflect.get(value, name) === "function")
  );
}

/** Only the members that are read, of a module or a plain object: the rest may be large, secret or impossible to copy. */
function narrowed(value: unknown, { members }: Use): unknown {
  if (!members || !isObject(value) || typeof value === "function" || findBuiltin(value)) return value;
  const isData = (name: string) =>
    !(name in Object.prototype) && typeof Reflect.get(value, name) !== "function";
  if (!isNamespace(value) && !(isPlainObject(value) && [...members].every(isData))) return value;
  return Object.fromEntries([...members].map((name) => [name, Reflect.get(value, name)]));
}
