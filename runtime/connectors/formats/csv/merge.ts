import type { Columns } from "../../../data/types/model.ts";
import type { RowFilter } from "../../files/format.ts";
import type { FileSinkSpec } from "../../files/layout/paths.ts";
import type { Block } from "../../files/text/lines.ts";
import { textMerger } from "../../files/write/merge-text.ts";
import { Scanner } from "./scan.ts";
import { csvHeader, csvLine, csvStyle, quotesLoneNull, unguardFormula } from "./write.ts";

export const mergeCsv = textMerger({ header: csvHeader, widen: widenCsv, keep: keepCsv });

function scannerOf(write: FileSinkSpec, own: Columns): Scanner {
  const { delimiter } = csvStyle(write, own);
  return new Scanner({ delimiter, quoting: true, skipSpace: false, keepsBlank: own.length === 1 });
}

async function* keepCsv(write: FileSinkSpec, blocks: AsyncIterable<Block>, own: Columns, filter: RowFilter) {
  const scanner = scannerOf(write, own);
  const position = own.findIndex(({ name }) => name === filter.column);
  const valueOf = (field: string) => (write.escapeFormulas ? unguardFormula(field) : field);
  let isHeader = true;
  for await (const block of blocks) {
    scanner.append(block.text);
    let text = "";
    for (; scanner.next(false) === "record"; isHeader = false)
      if (isHeader || filter.keeps(valueOf(scanner.fields[position] ?? "")))
        text += scanner.text.slice(scanner.start, scanner.end);
    yield { ...block, text };
  }
}

async function* widenCsv(write: FileSinkSpec, blocks: AsyncIterable<Block>, own: Columns, columns: Columns) {
  const style = csvStyle(write, columns);
  const positions = columns.map(({ name }) => own.findIndex((column) => column.name === name));
  const scanner = scannerOf(write, own);
  let isHeader = true;
  for await (const block of blocks) {
    scanner.append(block.text);
    let text = "";
    while (scanner.next(false) === "record") {
      const { fields } = scanner;
      if (own.length === 1 && fields[0] === "" && quotesLoneNull(own[0]!.type)) fields[0] = null;
      if (!isHeader)
        text += csvLine(
          positions.map((at) => fields[at] ?? null),
          style,
        );
      isHeader = false;
    }
    yield text;
  }
}
