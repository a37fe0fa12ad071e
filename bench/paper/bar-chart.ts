export interface Bar {
  label: string;
  value: number;
  emphasised?: boolean;
}

const [WIDTH, LABELS, ROW] = [640, 210, 24];

/** Horizontal bars in titled groups, with a dashed line at a reference value. */
export function barChart(groups: Record<string, Bar[]>, reference: { value: number; label: string }): string {
  const most = Math.max(...Object.values(groups).flatMap((bars) => bars.map(({ value }) => value)));
  const x = (value: number) => Math.round(LABELS + ((WIDTH - LABELS - 60) * value) / most);
  const parts: string[] = [];
  let y = 8;
  for (const [title, bars] of Object.entries(groups)) {
    parts.push(`<text x="12" y="${(y += ROW)}" font-weight="600">${title}</text>`);
    for (const { label, value, emphasised } of bars) {
      y += ROW;
      parts.push(
        `<text x="${LABELS - 8}" y="${y}" text-anchor="end">${label}</text>`,
        `<rect x="${LABELS}" y="${y - 13}" width="${x(value) - LABELS}" height="16" fill="${emphasised ? "#0b6bcb" : "#9aa7b4"}"/>`,
        `<text x="${x(value) + 6}" y="${y}">${value.toFixed(1)} s</text>`,
      );
    }
  }
  const at = x(reference.value);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 44}" font-family="sans-serif" font-size="13" fill="#1f2328">`,
    `<rect width="100%" height="100%" fill="#fff"/>`,
    ...parts,
    `<path d="M${at} 38V${y + 16}" stroke="#1f2328" stroke-dasharray="3 3"/>`,
    `<text x="${at}" y="${y + 32}" text-anchor="middle">${reference.label}</text>`,
    "</svg>\n",
  ].join("\n");
}
