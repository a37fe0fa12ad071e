import { Tokenizer } from "@huggingface/tokenizers";

const MAX_CACHED_WORDS = 200_000;
const MAX_CACHED_WORD_CHARS = 64;
const RARE_CHINESE = /[\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;

/** The parts of `tokenizer.json` that are read here. */
interface TokenizerFile {
  model: { type?: string };
  normalizer: { type: string; lowercase?: boolean; handle_chinese_chars?: boolean } | null;
  pre_tokenizer: { type: string; pretokenizers?: { type: string }[] } | null;
  added_tokens: { content: string }[];
  padding?: { pad_id?: number } | null;
}

/** Text to token ids, with the truncation that the library leaves out. */
export class Encoder {
  readonly padId: number;
  readonly #tokenizer: Tokenizer;
  /** The special tokens around a text, such as `[CLS]` and `[SEP]`. */
  readonly #prefix: number[];
  readonly #suffix: number[];
  readonly #maxTextTokens: number;
  readonly #corrections: Correction[];
  readonly #words: Map<string, number[]> | undefined;

  constructor(file: TokenizerFile, maxLength: number) {
    this.#tokenizer = new Tokenizer(file, {});
    this.#corrections = correctionsFor(file);
    const declaredPad = this.#tokenizer.token_to_id("[PAD]") ?? this.#tokenizer.token_to_id("<pad>");
    this.padId = file.padding?.pad_id ?? declaredPad ?? 0;

    const bare = this.#withoutSpecials("a");
    const wrapped: number[] = this.#tokenizer.encode("a").ids;
    const start = wrapped.findIndex((_, at) => bare.every((id, index) => wrapped[at + index] === id));
    this.#prefix = wrapped.slice(0, start);
    this.#suffix = wrapped.slice(start + bare.length);
    const special = this.#prefix.length + this.#suffix.length;
    if (maxLength <= special) {
      throw new Error(`maxLength is ${maxLength}, which leaves no room beside ${special} special tokens.`);
    }
    this.#maxTextTokens = maxLength - special;
    this.#words = wordsStandAlone(file) ? new Map() : undefined;
  }

  encode(text: string): { ids: number[]; isCut: boolean } {
    const ids = this.#words ? this.#byWord(text, this.#words) : this.#withoutSpecials(text);
    return {
      ids: this.#prefix.concat(ids.slice(0, this.#maxTextTokens), this.#suffix),
      isCut: ids.length > this.#maxTextTokens,
    };
  }

  #withoutSpecials(text: string): number[] {
    const plain = this.#corrections.reduce((rest, [found, by]) => rest.replaceAll(found, by), text);
    return this.#tokenizer.encode(plain, { add_special_tokens: false }).ids;
  }

  /** Most words have been seen before, and the words past `maxLength` need not be read at all. */
  #byWord(text: string, cache: Map<string, number[]>): number[] {
    const ids: number[] = [];
    const words = /[^ \t\r\n]+/g;
    for (let match; ids.length <= this.#maxTextTokens && (match = words.exec(text));) {
      const [word] = match;
      let pieces = cache.get(word);
      if (!pieces) {
        pieces = this.#withoutSpecials(word);
        if (cache.size >= MAX_CACHED_WORDS) cache.clear();
        // The key is a copy, because a slice would keep its whole document alive.
        if (word.length <= MAX_CACHED_WORD_CHARS) cache.set(structuredClone(word), pieces);
      }
      for (const id of pieces) ids.push(id);
    }
    return ids;
  }
}

type Correction = [found: RegExp, by: string];

/** Where the library differs from the tokenizers that models were trained with, the text is changed to suit. */
function correctionsFor({ normalizer, pre_tokenizer: splitter }: TokenizerFile): Correction[] {
  const corrections: Correction[] = [];
  // JavaScript lowers a final sigma to "ς".
  if (normalizer?.lowercase) corrections.push([/Σ/g, "σ"]);
  const isBert = normalizer?.type === "BertNormalizer";
  // The library finds Chinese characters by UTF-16 unit, and so none above U+FFFF.
  if (isBert && normalizer.handle_chinese_chars) corrections.push([RARE_CHINESE, " $& "]);
  // U+0085 is white space to Unicode, but not to JavaScript. BERT's normalizer removes it.
  if (!isBert && (splitter?.pretokenizers?.[0] ?? splitter)?.type === "WhitespaceSplit")
    corrections.push([/\u0085/g, " "]);
  return corrections;
}

/** In BERT's family, no token depends on anything across a space. */
function wordsStandAlone(file: TokenizerFile): boolean {
  return (
    file.normalizer?.type === "BertNormalizer" &&
    file.pre_tokenizer?.type === "BertPreTokenizer" &&
    file.added_tokens.every((token) => !/\s/.test(token.content))
  );
}
