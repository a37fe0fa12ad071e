import { hasReason } from "../../../storage/errors.ts";
import { storageFor } from "../../../storage/registry.ts";
import { JobError, orUndefined } from "../../../support/errors.ts";
import { KiB } from "../../../support/units.ts";

// One JSON object whose last member, `files`, has an entry on each line. Any JSON parser reads it, `grep` and `head`
// are of use, and it is written and read here in pages, however long it is.

const OPENING = '"files":[';
const CLOSING = "]}";
const PIECE_CHARS = 256 * KiB;

type Pages<Entry> = Iterable<Iterable<Entry>> | AsyncIterable<Iterable<Entry>>;

/** Every page comes with the object's other members. There is always a first, which is empty only if the list is. */
export interface ListPage<Head, Entry> {
  head: Head;
  files: Entry[];
}

export async function* encodeList<Entry>(head: object, pages: Pages<Entry>): AsyncGenerator<Uint8Array> {
  let text = `${JSON.stringify(head).slice(0, -1)},${OPENING}`;
  let separator = "\n";
  for await (const page of pages) {
    for (const entry of page) {
      text += separator + JSON.stringify(entry);
      separator = ",\n";
      if (text.length < PIECE_CHARS) continue;
      yield Buffer.from(text);
      text = "";
    }
  }
  yield Buffer.from(`${text}\n${CLOSING}\n`);
}

/** Gives nothing if the object is missing, or if `accepts` finds that it is some other document. */
export async function* readList<Head, Entry>(
  url: string,
  secretName: string | undefined,
  accepts: (head: Partial<Head>) => boolean,
): AsyncGenerator<ListPage<Head, Entry>> {
  let head: Head | undefined;
  let text = "";
  for await (const piece of readText(url, secretName)) {
    text += piece;
    if (!head) {
      const end = text.indexOf("\n");
      if (!text.startsWith(`${OPENING}\n{`, Math.max(0, end - OPENING.length))) continue;
      head = parseDocument(text.slice(0, end) + CLOSING, accepts)?.head;
      if (!head) return;
      text = text.slice(end + 1);
    }
    const end = text.lastIndexOf("},\n");
    if (end < 0) continue;
    yield { head, files: parseEntries(url, `${text.slice(0, end + 1)}${CLOSING}`) };
    text = text.slice(end + 3);
  }
  // An empty list is read whole, and so is one that another program has laid out anew.
  const last = head
    ? { head, files: parseEntries<Entry>(url, text) }
    : parseDocument<Head, Entry>(text, accepts);
  if (last) yield last;
}

async function* readText(url: string, secretName: string | undefined): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  try {
    for await (const bytes of storageFor(url, secretName).stream(url))
      yield decoder.decode(bytes, { stream: true });
  } catch (error) {
    if (!hasReason(error, "ObjectNotFound")) throw error;
  }
}

function parseDocument<Head, Entry>(
  text: string,
  accepts: (head: Partial<Head>) => boolean,
): ListPage<Head, Entry> | undefined {
  const document = orUndefined(() => JSON.parse(text) as { files?: unknown } | null);
  const { files, ...head } = document ?? {};
  return accepts(head) && Array.isArray(files) ? { head: head as Head, files } : undefined;
}

function parseEntries<Entry>(url: string, text: string): Entry[] {
  try {
    return (JSON.parse(`{${OPENING}${text}`) as { files: Entry[] }).files;
  } catch (cause) {
    throw new JobError(
      "OutputDamaged",
      `${url} is cut short or is not valid JSON, so its files are not known. Restore it, or remove it.`,
      { cause },
    );
  }
}
