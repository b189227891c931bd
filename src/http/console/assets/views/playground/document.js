// The panel that takes a document: typed, pasted, dropped, opened, or one of the samples.

import { errorNotice, field, fill, h } from "../../dom.js";
import { choice, panel } from "./parts.js";
import { SAMPLES } from "./samples.js";

const MOST_BYTES = 2 << 20;
/** Each has a media type, a name, and the extensions that say more than its content would. */
const FORMATS = [
  ["", "Detect", ""],
  ["application/json", "JSON", ""],
  ["application/x-ndjson", "JSON Lines", "jsonl ndjson"],
  ["application/xml", "XML", ""],
  ["text/csv", "CSV", "csv tsv"],
  ["application/x-www-form-urlencoded", "Form", "form"],
  ["text/turtle", "Turtle", "ttl nt"],
  ["application/trig", "TriG", "trig"],
  ["application/n-quads", "N-Quads", "nq"],
  ["application/ld+json", "JSON-LD", "jsonld"],
  ["application/cloudevents+json", "CloudEvent", ""],
  ["text/plain", "Text", ""],
];

/** @param {Blob} blob */
async function decode(blob) {
  if (blob.size > MOST_BYTES) throw new Error("The playground takes documents of up to 2 MiB. Use `triplewire lift` for a larger one.");
  const bytes = new Uint8Array(await blob.arrayBuffer());
  const head = String.fromCharCode(...bytes.subarray(0, 200));
  const marked = head.startsWith("\xff\xfe") ? "utf-16le" : head.startsWith("\xfe\xff") ? "utf-16be" : undefined;
  const named = /charset="?([\w-]+)/.exec(blob.type) ?? /^<\?xml[^>]*encoding=["']([\w-]+)/.exec(head);
  try {
    return new TextDecoder(marked ?? named?.[1], { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

/**
 * @param {import("./state.js").State} state
 * @param {(pause?: number) => void} changed
 */
export function documentPanel(state, changed) {
  /** @param {"text" | "topic"} key */
  const typed = (key) => (/** @type {{target: HTMLInputElement}} */ event) => {
    state[key] = event.target.value;
    changed(250);
  };
  const placeholder = "Paste or drop JSON, XML, CSV or RDF here, or start from a sample. Nothing is published until you say so.";
  const text = h("textarea", { rows: 5, spellcheck: "false", "aria-label": "Document", placeholder, onbeforeinput, oninput: typed("text") }, state.text);
  const topic = h("input", { value: state.topic, spellcheck: "false", oninput: typed("topic") });
  const format = choice(Object.fromEntries(FORMATS), state.format, (type) => {
    [state.format, state.isFormatLent] = [type, false];
    changed();
  }, "Format");
  const outcome = h("div");

  function onbeforeinput() {
    const isReplaced = text.selectionEnd - text.selectionStart === text.value.length;
    if (isReplaced && state.isFormatLent) format.value = state.format = "";
  }

  /**
   * @param {string} content
   * @param {string} type
   */
  function put(content, type) {
    text.value = state.text = content;
    format.value = state.format = type;
    [state.event, state.isFormatLent] = [0, true];
    fill(outcome);
    changed();
  }

  /**
   * @param {Blob | undefined} blob A file, or an event's body
   * @param {string} [home] The event's topic
   */
  async function open(blob, home = state.topic) {
    if (!blob) return;
    const extension = (blob instanceof File && /\.(\w+)$/.exec(blob.name)?.[1].toLowerCase()) || "none";
    const known = FORMATS.find(([type, , extensions]) =>
      blob instanceof File ? extensions.split(" ").includes(extension) : type === blob.type.split(";")[0],
    );
    try {
      const content = await decode(blob);
      topic.value = state.topic = home;
      put(content, known?.[0] ?? "");
    } catch (error) {
      fail(error);
    }
  }

  /** @param {unknown} error Why a document could not be opened */
  function fail(error) {
    fill(outcome, errorNotice(error));
  }

  const picker = h("input", { type: "file", hidden: true });
  picker.addEventListener("change", () => open(picker.files?.[0]).then(() => (picker.value = "")));
  const samples = Object.entries(SAMPLES).map(([name, content]) => h("button", { class: "quiet", onclick: () => put(content, "") }, name));
  const element = panel(
    1,
    "Give a document",
    h("div", { class: "row samples", role: "group", "aria-label": "Samples" }, h("span", { class: "muted" }, "Samples:"), samples),
    text,
    h("div", { class: "row fields" }, field("Format", format), field("Its topic", topic), h("button", { onclick: () => picker.click() }, "Open a file…"), picker),
    outcome,
  );
  return { element, open, fail };
}
