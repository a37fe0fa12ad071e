import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseAllDocuments,
  visit,
  type YAMLError,
} from "yaml";
import { InvalidJobError, messageOf } from "../support/errors.ts";
import type { Path } from "./mistake.ts";

const MAX_ALIAS_EXPANSION = 100_000;
const MAX_SYNTAX_ERRORS = 10;

const SYNTAX_FIXES: Partial<Record<YAMLError["code"], string>> = {
  TAB_AS_INDENT: "Indent with spaces.",
  DUPLICATE_KEY: "Remove one of the two.",
  BAD_INDENT: "Line it up with its neighbours.",
  BLOCK_AS_IMPLICIT_KEY: 'Check the indentation, and put text that holds ": " in quotes.',
  BAD_SCALAR_START: "Put the text in quotes.",
  BAD_DQ_ESCAPE: "Use single quotes around text with backslashes.",
  RESOURCE_EXHAUSTION: "Nest it less deeply.",
};

export interface Place {
  line: number;
  column: number;
}

/** One YAML or JSON document of a file. */
export interface SourceDocument {
  value: unknown;
  /** Where the field at `path` is written, or else the nearest that holds it. */
  locate(path: Path): Place;
}

/** The documents in a file, without the empty ones. JSON is read as the YAML that it also is. */
export function parseDocuments(bytes: Uint8Array, file: string): SourceDocument[] {
  const lineCounter = new LineCounter();
  const documents = parseAllDocuments(decode(bytes, file), {
    lineCounter,
    merge: true,
    prettyErrors: false,
    logLevel: "error",
  });
  const placeOf = (offset: number): Place => {
    const { line, col } = lineCounter.linePos(offset);
    return { line, column: col };
  };
  const problems = documents.flatMap(syntaxProblems).slice(0, MAX_SYNTAX_ERRORS);
  if (problems.length > 0) {
    const lines = problems.map(
      ({ offset, message }) => `${file}:${Object.values(placeOf(offset)).join(":")}: ${message}`,
    );
    throw new InvalidJobError("InvalidSpec", [...new Set(lines)].join("\n"));
  }
  return documents
    .map((document) => ({
      value: valueOf(document, file),
      locate: (path: Path) => placeOf(offsetOf(document, path)),
    }))
    .filter(({ value }) => value !== null);
}

/** UTF-8, or UTF-16 with a byte-order mark, as PowerShell's `>` writes it. */
function decode(bytes: Uint8Array, file: string): string {
  const mark = Buffer.from(bytes.subarray(0, 2)).toString("hex");
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[mark] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new InvalidJobError(
      "InvalidSpec",
      `${file} is not ${encoding.toUpperCase()} text. Save it as UTF-8.`,
    );
  }
}

function syntaxProblems(document: Document.Parsed): { offset: number; message: string }[] {
  const problems = [
    ...document.errors,
    ...document.warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED"),
  ].map(({ pos, message, code }) => ({
    offset: pos[0],
    message: `${message}. ${SYNTAX_FIXES[code] ?? ""}`.trimEnd(),
  }));
  if (problems.length > 0) return problems;
  const anchors = new Set<string>();
  visit(document, {
    Node(_, node) {
      const offset = node.range?.[0] ?? 0;
      if (node.anchor) anchors.add(node.anchor);
      if (isAlias(node) && !anchors.has(node.source)) {
        problems.push({
          offset,
          message:
            "This starts with *, so it is an alias, but no anchor above has its name. Put a glob in quotes.",
        });
      }
      if (
        isScalar(node) &&
        typeof node.value === "number" &&
        /^[-+]?\d+$/.test(node.source ?? "") &&
        !Number.isSafeInteger(node.value)
      ) {
        problems.push({ offset, message: "This integer is too large to keep its digits. Put it in quotes." });
      }
    },
  });
  return problems;
}

function valueOf(document: Document.Parsed, file: string): unknown {
  try {
    return document.toJS({ maxAliasCount: MAX_ALIAS_EXPANSION });
  } catch (error) {
    throw new InvalidJobError(
      "InvalidSpec",
      `${file} has an alias or a merge that cannot be expanded: ${messageOf(error)}.`,
    );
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
