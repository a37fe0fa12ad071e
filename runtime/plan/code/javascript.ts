/** What a module's text says about one of its exports. */
export type ExportKind =
  | { kind: "class" | "other" | "missing" }
  /** It may come from one of these modules, under this name. */
  | { kind: "elsewhere"; specifiers: string[]; name: string };

const COMMENT = String.raw`\/\/.*|\/\*[^]*?(?:\*\/|$)`;
const QUOTED = String.raw`"[^"\\\n]*(?:\\[^][^"\\\n]*)*"|'[^'\\\n]*(?:\\[^][^'\\\n]*)*'`;
/** `\x60` is a backtick. One level of `${…}` is followed, since it may hold a template of its own. */
const TEMPLATE = String.raw`\x60[^\x60\\$]*(?:(?:\\[^]|\$\{[^{}]*\}|\$(?!\{[^{}]*\}))[^\x60\\$]*)*\x60`;
const PATTERN = String.raw`(?<=[=(,:!&|?] ?)\/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n[])+\/`;
const LITERAL = new RegExp([COMMENT, QUOTED, TEMPLATE, PATTERN].join("|"), "g");
const NAME = String.raw`[\p{ID_Continue}$]+`;

/** A reading of TypeScript or JavaScript that runs none of it, and costs far less than a parser. */
export class JsSource {
  /** Without comments, on one line, and with each string replaced by its number in `#strings`. */
  readonly #code: string;
  readonly #strings: string[] = [];
  /** The word `export` was seen in a literal, so it may be that code was taken for one. */
  readonly #misread: boolean;

  constructor(text: string) {
    this.#code = text
      .replace(LITERAL, (literal) =>
        /^["']/.test(literal) ? `"${this.#strings.push(literal.slice(1, -1)) - 1}"` : " ",
      )
      .replace(/\s+/g, " ");
    this.#misread = text.split(/\bexport\b/).length > this.#code.split(/\bexport\b/).length;
  }

  /** The relative specifiers of its imports, static and dynamic. */
  localImports(): string[] {
    return this.#all(String.raw`\b(?:from|import|(?:import|require) ?\() ?"(\d+)"`)
      .map(([, index]) => this.#strings[Number(index)]!)
      .filter((specifier) => /^\.\.?(\/|$)/.test(specifier));
  }

  exported(name: string): ExportKind {
    for (const [, list, from] of this.#all(String.raw`\bexport ?\{([^{}]*)\}(?: ?from ?"(\d+)")?`)) {
      const original = renamed(list!, name);
      if (original) return from ? this.#elsewhere([from], original) : this.#binding(original);
    }
    const word = escaped(name);
    const [assigned] = this.#all(
      name === "default"
        ? String.raw`(?:\bexport default|\bmodule\.exports ?=) ?(?:abstract )?(${NAME})`
        : String.raw`\bexports\.${word} ?= ?(${NAME})`,
    );
    if (assigned) return this.#binding(assigned[1]!);
    const isCommonJs = /\bexports\b/.test(this.#code);
    const isDeclared =
      this.#all(String.raw`\bexport (?:abstract )?(?:class|const|let|var|(?:async )?function ?\*?) ?${word}`)
        .length > 0;
    if (isDeclared || isCommonJs) return this.#binding(name);
    const stars = this.#all(String.raw`\bexport ?\* ?from ?"(\d+)"`).map(([, index]) => index!);
    if (stars.length > 0 && name !== "default") return this.#elsewhere(stars, name);
    return { kind: "missing" };
  }

  /** Whether a form that `exported` does not follow, such as `export const { a } = b`, could give the name. */
  mayExport(name: string): boolean {
    if (this.#misread) return true;
    if (name === "default") return /\bexport (default|=)|\bas default\b/.test(this.#code);
    return (
      /\bexport (const|let|var|default|\*)/.test(this.#code) &&
      this.#all(`(?<!function |class )\\b${escaped(name)}`).length > 0
    );
  }

  /** The names that it exports in plain sight. */
  exportNames(): string[] {
    const declared = this.#all(
      String.raw`\bexport (?:(default)|(?:abstract )?(?:class|const|let|var|(?:async )?function ?\*?) ?(${NAME}))`,
    );
    const listed = this.#all(String.raw`\bexport ?\{([^{}]*)\}`).flatMap(([, list]) => list!.split(","));
    return [
      ...declared.map(([, a, b]) => (a ?? b)!),
      ...listed.map((item) => item.trim().split(" ").at(-1)!),
    ].filter(Boolean);
  }

  #binding(name: string, seen: string[] = []): ExportKind {
    const word = escaped(name);
    if (name === "class" || this.#all(String.raw`\bclass ${word}`).length > 0) return { kind: "class" };
    const [alias] = this.#all(
      String.raw`\b(?:const|let|var) ${word} ?(?::[^=;]{0,200})?= ?(class\b|${NAME}(?= ?;))`,
    );
    if (alias && !seen.includes(name)) return this.#binding(alias[1]!, [...seen, name]);
    for (const [, fallback, list, from] of this.#all(
      String.raw`\bimport ?(?:(${NAME}) ?,? ?)?(?:\{([^{}]*)\} ?)?from ?"(\d+)"`,
    )) {
      const original = fallback === name ? "default" : renamed(list ?? "", name);
      if (original) return this.#elsewhere([from!], original);
    }
    return { kind: "other" };
  }

  #elsewhere(indexes: string[], name: string): ExportKind {
    return { kind: "elsewhere", specifiers: indexes.map((index) => this.#strings[Number(index)]!), name };
  }

  #all(pattern: string): RegExpExecArray[] {
    return [...this.#code.matchAll(new RegExp(pattern, "gu"))];
  }
}

/** A pattern for this name, and not for one that starts with it. */
function escaped(name: string): string {
  return `${name.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")}(?![\\p{ID_Continue}$])`;
}

/** In `a, b as c`, the name that `c` stands for. */
function renamed(list: string, name: string): string | undefined {
  return list
    .split(",")
    .map((item) => item.trim().split(" as "))
    .find((names) => names.at(-1) === name)?.[0];
}
