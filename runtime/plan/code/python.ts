const LITERAL = /#.*|"""[^]*?"""|'''[^]*?'''|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'/g;
const IMPORT =
  /(?:^|[:;])[ \t]*(?:from[ \t]+(\.*)([^\s.][^\s]*)?[ \t]+)?import[ \t]*(\([^)]*\)|[ \t*][^\n;]*)/gm;

/** A module that Python may load: `level` leading dots, then the parts of a dotted name. */
interface PythonImport {
  level: number;
  parts: string[];
}

/** Every module that the text may import. In `from a import b`, `b` can be one too. */
export function pythonImports(text: string): PythonImport[] {
  const code = text
    .replace(/^\uFEFF/, "")
    .replace(LITERAL, "")
    .replace(/\\\r?\n/g, " ");
  return [...code.matchAll(IMPORT)].flatMap(([, dots = "", parent, list]) => {
    const names = list!
      .replace(/[()]/g, "")
      .split(",")
      .map((item) => item.trim().split(/\s/)[0]!);
    return names.filter(Boolean).map((name) => ({
      level: dots.length,
      parts: [...(parent?.split(".") ?? []), ...name.split(".")],
    }));
  });
}
