// Reads the Markdown pages as a reader would: their code, the files that they say to save, and their links.
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import GithubSlugger from "github-slugger";
import { marked, type MarkedToken } from "marked";
import { ROOT } from "./jobs.ts";

/** The tokens of a page at any depth, in the order in which they are read. */
function tokensOf(file: string): MarkedToken[] {
  const tokens: MarkedToken[] = [];
  void marked.walkTokens(
    marked.lexer(readFileSync(file, "utf8")),
    (token) => void tokens.push(token as MarkedToken),
  );
  return tokens;
}

export function markdownFiles(root: string, patterns: string[]): string[] {
  return globSync(patterns, { cwd: root }).sort();
}

interface CodeBlock {
  lang?: string;
  text: string;
  /** The file's name, if the paragraph above ends like "Save this as `NAME`:". */
  saveAs?: string;
}

export function codeBlocks(page: string): CodeBlock[] {
  const tokens = tokensOf(join(ROOT, page)).filter(({ type }) => type === "code" || type === "paragraph");
  return tokens.flatMap((token, at) => {
    if (token.type !== "code") return [];
    const saveAs = /save\s+(?:this|it)\s+as\s+`([^`]+)`:\s*$/i.exec(tokens[at - 1]?.raw ?? "")?.[1];
    return { lang: token.lang, text: token.text, saveAs };
  });
}

/** A shell script that follows a page from top to bottom: it saves each named file, and runs each `sh` block. */
export function scriptOf(page: string): string {
  return codeBlocks(page)
    .flatMap(({ lang, text, saveAs }) => {
      if (saveAs) return `cat > ${saveAs} << 'END_OF_FILE'\n${text}\nEND_OF_FILE`;
      return lang === "sh" ? text : [];
    })
    .join("\n");
}

/** The anchors that GitHub gives to a page's headings. */
function anchorsOf(file: string): string[] {
  const slugger = new GithubSlugger();
  return tokensOf(file).flatMap((token) => (token.type === "heading" ? slugger.slug(token.text) : []));
}

/** The relative links of a page whose file or heading does not exist. `page` and `target` are relative to `root`. */
export function brokenLinks(root: string, page: string): { page: string; target: string }[] {
  return tokensOf(join(root, page)).flatMap((token) => {
    if ((token.type !== "link" && token.type !== "image") || URL.canParse(token.href)) return [];
    const [path, anchor] = decodeURI(token.href).split("#");
    const target = path ? join(dirname(page), path) : page;
    const file = join(root, target);
    if (!existsSync(file)) return { page, target };
    const lacksHeading = anchor && file.endsWith(".md") && !anchorsOf(file).includes(anchor);
    return lacksHeading ? { page, target: `${target}#${anchor}` } : [];
  });
}
