/**
 * A place in a column: a stage, or a passage for an edge that skips the column.
 * @typedef {{ key: string, from: string[], stage?: number }} Cell
 */

/**
 * Puts each stage one column after its furthest input, and orders each column so that few edges cross.
 * @param {{ id: number, inputs: number[], internal: boolean }[]} stages In topological order.
 * @returns {{ columns: Cell[][], edges: { from: number, to: number, cells: string[] }[] }}
 */
export function layOut(stages) {
  /** @type {Cell[][]} */
  const columns = [];
  /** @type {Map<number, number>} */
  const depths = new Map();
  const depthOf = (/** @type {number} */ id) => depths.get(id) ?? 0;
  const edges = [];

  for (const { id, inputs, internal } of stages) {
    // The stage that compacts a sink has no inputs, but it runs last.
    const depth = internal ? columns.length : Math.max(-1, ...inputs.map(depthOf)) + 1;
    depths.set(id, depth);
    const ends = [];
    for (const input of inputs) {
      const cells = [String(input)];
      for (let column = depthOf(input) + 1; column < depth; column++) {
        const key = `${input}-${id}-${column}`;
        (columns[column] ??= []).push({ key, from: cells.slice(-1) });
        cells.push(key);
      }
      ends.push(...cells.slice(-1));
      edges.push({ from: input, to: id, cells: [...cells, String(id)] });
    }
    (columns[depth] ??= []).push({ key: String(id), from: ends, stage: id });
  }

  for (const [index, column] of columns.entries()) {
    const before = columns[index - 1]?.map(({ key }) => key) ?? [];
    const pull = (/** @type {Cell} */ { from }) =>
      from.reduce((sum, key) => sum + before.indexOf(key), 0) / (from.length || 1);
    column.sort((a, b) => pull(a) - pull(b));
  }
  return { columns, edges };
}
