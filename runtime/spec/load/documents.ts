import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  type Scalar,
  visit,
  type YAMLError,
  type YAMLMap,
} from "yaml";
import { messageOf } from "../../support/errors.ts";
import { decodeText } from "../../support/text-stream.ts";
import { MAX_NESTING } from "../validate/draft.ts";
import { invalidSpec, type Path } from "../validate/errors.ts";

const MAX_ALIASES = 10_000;
const MAX_SYNTAX_ERRORS = 10;

const SYNTAX_FIXES: Partial<Record<YAMLError["code"], string>> = {
  TAB_AS_INDENT: "Indent with spaces.",
  BAD_INDENT: "Line it up with its neighbours.",
  BLOCK_AS_IMPLICIT_KEY: 'Check the indentation, and put text that holds ": " in quotes.',
  BAD_SCALAR_START: "Put the text in quotes.",
  BAD_DQ_ESCAPE: "Use single quotes around text with backslashes.",
};

interface Problem {
  offset: number;
  message: string;
}

interface Position {
  line: number;
  column: number;
}

/** One YAML or JSON document of a file. */
export interface SourceDocument {
  value: unknown;
  /** Where the field at `path` is written, or else the nearest that holds it. */
  locate(path: Path): Position;
}

/** The documents in a file, without the empty ones. JSON is read as the YAML that it also is. */
export function parseDocuments(bytes: Uint8Array, file: string): SourceDocument[] {
  const lineCounter = new LineCounter();
  // The library's own search for repeated keys takes quadratic time.
  const composer = new Composer({
    merge: true,
    uniqueKeys: false,
    resolveKnownTags: false,
    logLevel: "error",
  });
  const { encoding, text: decoded } = decodeText(bytes);
  if (decoded === undefined) throw invalidSpec(`${file} is not ${encoding} text. Save it as UTF-8.`);
  // YAML lets a bare carriage return end a line, but the library does not.
  const text = decoded.replaceAll(/\r(?!\n)/g, "\n");
  const documents = [...composer.compose(tokensOf(text, file, lineCounter))];
  const positionOf = (offset: number): Position => {
    const { line, col } = lineCounter.linePos(offset);
    return { line, column: col };
  };
  const problems = documents.flatMap(syntaxProblems).slice(0, MAX_SYNTAX_ERRORS);
  if (problems.length > 0) {
    const pasted = text.indexOf("\u00A0");
    if (pasted >= 0)
      problems.unshift({
        offset: pasted,
        message: "This is a no-break space. Replace each with a plain one.",
      });
    const lines = problems.map(
      ({ offset, message }) => `${file}:${Object.values(positionOf(offset)).join(":")}: ${message}`,
    );
    throw invalidSpec([...new Set(lines)].join("\n"));
  }
  return documents
    .map((document) => ({
      value: valueOf(document, file),
      locate: (path: Path) => positionOf(offsetOf(document, path)),
    }))
    .filter(({ value }) => value !== null);
}

/** Stops at nesting that is too deep, before the composer's recursion meets it. */
function* tokensOf(text: string, file: string, lineCounter: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lineCounter.addNewLine);
  lineCounter.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document and the innermost value.
    if (parser.stack.length <= MAX_NESTING + 2) continue;
    const place = `${file}:${lineCounter.linePos(parser.offset).line}`;
    throw invalidSpec(`${place}: This is nested more than ${MAX_NESTING} levels deep. Flatten it.`);
  }
  yield* parser.end();
}

function syntaxProblems(document: Document.Parsed): Problem[] {
  const problems = [
    ...document.errors,
    ...document.warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED"),
  ].map(({ pos, message, code }) => ({
    offset: pos[0],
    message: `${message}. ${SYNTAX_FIXES[code] ?? ""}`.trimEnd(),
  }));
  return problems.length > 0 ? problems : nodeProblems(document);
}

/** What is well-formed YAML, but would not mean what it says. */
function nodeProblems(document: Document.Parsed): Problem[] {
  const problems: Problem[] = [];
  const report = (node: Node, message: string) => problems.push({ offset: node.range?.[0] ?? 0, message });
  const anchors = new Set<string>();
  let aliases = 0;
  visit(document, {
    Node(role, node, ancestors) {
      if (node.anchor) anchors.add(node.anchor);
      if (role === "key" && isCollection(node)) {
        report(node, "A key must be plain text. Fill in a template's {{ … }} first, or put it in quotes.");
      }
      if (isAlias(node) && ancestors.some((outer) => isNode(outer) && outer.anchor === node.source)) {
        report(node, "This alias is inside its own anchor, so it would never end. Remove it.");
      }
      if (isMap(node)) {
        for (const key of repeatedKeys(node)) report(key, "This key is given twice. Remove one of the two.");
      }
      if (isAlias(node) && !anchors.has(node.source)) {
        report(
          node,
          "This starts with *, so it is an alias, but no anchor above has its name. Put a glob in quotes.",
        );
      }
      if (isAlias(node) && ++aliases === MAX_ALIASES + 1) {
        report(node, `A document may have ${MAX_ALIASES.toLocaleString("en-US")} aliases. Use fewer.`);
      }
      if (isScalar(node) && losesDigits(node))
        report(node, "This integer is too large to keep its digits. Put it in quotes.");
    },
  });
  return problems;
}

function repeatedKeys({ items }: YAMLMap): Scalar[] {
  const seen = new Set<string>();
  const keys = items.map(({ key }) => key).filter((key) => isScalar(key));
  return keys.filter(({ source = "" }) => source !== "<<" && (seen.has(source) || !seen.add(source)));
}

function losesDigits({ value, source = "" }: Scalar): boolean {
  return typeof value === "number" && /^[-+]?\d+$/.test(source) && !Number.isSafeInteger(value);
}

function valueOf(document: Document.Parsed, file: string): unknown {
  try {
    return document.toJS({ maxAliasCount: MAX_ALIASES });
  } catch (error) {
    throw invalidSpec(`${file} has an alias or a merge that cannot be expanded: ${messageOf(error)}.`);
  }
}

function offsetOf(document: Document.Parsed, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range[0] ?? 0;
  for (const key of path) {
    const child = childOf(document, node, key);
    if (!child) break;
    offset = child.at.range?.[0] ?? offset;
    node = child.node;
  }
  return offset;
}

function childOf(
  document: Document,
  parent: unknown,
  key: string | number,
): { at: Node; node: unknown } | undefined {
  const node = isAlias(parent) ? parent.resolve(document) : parent;
  if (isSeq(node)) {
    const item = node.items[Number(key)];
    return isNode(item) ? { at: item, node: item } : undefined;
  }
  if (!isMap(node)) return undefined;
  const pairNamed = (name: string) =>
    node.items.find((pair) => isScalar(pair.key) && pair.key.source === name);
  const pair = pairNamed(String(key));
  if (pair) return { at: pair.key as Node, node: pair.value };
  const merged = pairNamed("<<")?.value;
  return (isSeq(merged) ? merged.items : [merged]).map((one) => childOf(document, one, key)).find(Boolean);
}
