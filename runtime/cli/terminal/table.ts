import { clip, type Paint, type Style } from "./text.ts";

const GAP = "  ";

export interface Column {
  title: string;
  align: "left" | "right";
  /** Keeps the columns from shifting while their numbers change. */
  minWidth?: number;
  /** In a narrow terminal, the columns with the highest of these go first. Without one, it stays. */
  dropOrder?: number;
}

export interface TableRow {
  cells: string[];
  /** Follows the cells, in `style` and in whatever width is left. */
  note?: string;
  style?: Style;
}

/** A heading and a line for each row, none wider than `width`. The first column is cut as a last resort. */
export function tableLines(columns: Column[], rows: TableRow[], width: number, paint: Paint): string[] {
  const shown = columns.map((column, index) => ({
    ...column,
    index,
    width: Math.max(
      column.title.length,
      column.minWidth ?? 0,
      ...rows.map((row) => row.cells[index]!.length),
    ),
  }));
  const excess = () => shown.reduce((sum, column) => sum + column.width + GAP.length, -GAP.length) - width;
  const first = shown[0]!;
  first.width = Math.min(first.width, Math.max(first.title.length, Math.floor(width / 3)));
  const droppable = shown.filter((column) => column.dropOrder).sort((a, b) => b.dropOrder! - a.dropOrder!);
  for (const column of droppable) if (excess() > 0) shown.splice(shown.indexOf(column), 1);

  const lineOf = (cells: string[]) => {
    const padded = shown.map(({ index, width, align }) => {
      const text = clip(cells[index]!, width);
      return align === "left" ? text.padEnd(width) : text.padStart(width);
    });
    return clip(padded.join(GAP), width);
  };
  const noteWidth = -excess() - GAP.length;
  return [
    paint("dim", lineOf(columns.map((column) => column.title))),
    ...rows.map(({ cells, note, style }) =>
      note && noteWidth >= 4
        ? lineOf(cells) + GAP + paint(style, clip(note, noteWidth))
        : lineOf(cells).trimEnd(),
    ),
  ];
}
