import { Tokenizer } from "@huggingface/tokenizers";

const MAX_CACHED_WORDS = 200_000;
const MAX_CACHED_WORD_CHARS = 64;

/** The parts of `tokenizer.json` that are read here. */
export interface TokenizerFile {
  model: { type?: string };
  normalizer: { type: string; lowercase?: boolean } | null;
  pre_tokenizer: { type: string } | null;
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
  readonly #room: number;
  readonly #lowercases: boolean;
  readonly #words: Map<string, number[]> | undefined;

  constructor(file: TokenizerFile, maxLength: number) {
    this.#tokenizer = new Tokenizer(file, {});
    this.#lowercases = file.normalizer?.lowercase === true;
    const declaredPad = this.#tokenizer.token_to_id("[PAD]") ?? this.#tokenizer.token_to_id("<pad>");
    this.padId = file.padding?.pad_id ?? declaredPad ?? 0;

    const bare = this.#bare("a");
    const wrapped: number[] = this.#tokenizer.encode("a").ids;
    const start = wrapped.findIndex((_, at) => bare.every((id, index) => wrapped[at + index] === id));
    this.#prefix = wrapped.slice(0, start);
    this.#suffix = wrapped.slice(start + bare.length);
    const special = this.#prefix.length + this.#suffix.length;
    if (maxLength <= special) {
      throw new Error(`maxLength is ${maxLength}, which leaves no room beside ${special} special tokens.`);
    }
    this.#room = maxLength - special;
    this.#words = wordsStandAlone(file) ? new Map() : undefined;
  }

  encode(text: string): number[] {
    const ids = this.#words ? this.#byWord(text, this.#words) : this.#bare(text);
    return this.#prefix.concat(ids.slice(0, this.#room), this.#suffix);
  }

  #bare(text: string): number[] {
    // JavaScript lowers a final sigma to "ς", and the tokenizers that models were trained with to "σ".
    const plain = this.#lowercases ? text.replaceAll("Σ", "σ") : text;
    return this.#tokenizer.encode(plain, { add_special_tokens: false }).ids;
  }

  /** Most words have been seen before, and the words past `maxLength` need not be read at all. */
  #byWord(text: string, cache: Map<string, number[]>): number[] {
    const ids: number[] = [];
    const words = /[^ \t\r\n]+/g;
    for (let match; ids.length < this.#room && (match = words.exec(text));) {
      const [word] = match;
      let pieces = cache.get(word);
      if (!pieces) {
        pieces = this.#bare(word);
        if (cache.size >= MAX_CACHED_WORDS) cache.clear();
        // The key is a copy, because a slice would keep its whole document alive.
        if (word.length <= MAX_CACHED_WORD_CHARS) cache.set(structuredClone(word), pieces);
      }
      for (const id of pieces) ids.push(id);
    }
    return ids;
  }
}

/** In BERT's family, no token depends on anything across a space. */
function wordsStandAlone(file: TokenizerFile): boolean {
  return (
    file.normalizer?.type === "BertNormalizer" &&
    file.pre_tokenizer?.type === "BertPreTokenizer" &&
    file.added_tokens.every((token) => !/\s/.test(token.content))
  );
}
