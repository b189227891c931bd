// The panel that shows a document's graph, drawn or listed, and lets its values be picked.

import { badge, errorNotice, fill, h, notice, table } from "../../dom.js";
import { draw } from "./drawing.js";
import { choice, panel, switcher } from "./parts.js";
import { THIS, TYPE, label } from "./terms.js";
import { arrange, caption, pathTo } from "./tree.js";

/** @typedef {import("./tree.js").Arc} Arc */

const MOST_DRAWN = { arcs: 300, vertices: 40 };
const PAGE = 200;
const MOST_STEPS = 8;

/**
 * @param {import("./state.js").State} state
 * @param {{pick: (arc: Arc) => void, turn: () => void}} on `turn` is called when another event is chosen
 * @param {AbortSignal} signal
 */
export function graphPanel(state, on, signal) {
  const [tools, summary] = [h("div", { class: "row" }), h("div", { class: "stack" })];
  const canvas = h("div", { class: "canvas", role: "group", "aria-label": "Values and classes", onkeydown: move, onfocusin: rest });
  /** @type {Map<HTMLElement, Arc>} */
  const buttons = new Map();
  /** @type {HTMLSelectElement | undefined} */
  let chooser;
  let shown = new AbortController();
  signal.addEventListener("abort", () => shown.abort());

  /**
   * The graph is one stop for Tab, and the arrow keys move within it.
   * @param {KeyboardEvent} event
   */
  function move(event) {
    const all = [...buttons.keys()];
    const at = all.indexOf(/** @type {HTMLElement} */ (event.target));
    const to = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: all.length - 1 }[event.key];
    if (at < 0 || to === undefined || event.altKey) return;
    event.preventDefault();
    all[to]?.focus();
  }

  /** @param {FocusEvent} event */
  function rest({ target }) {
    if (!buttons.has(/** @type {HTMLElement} */ (target))) return;
    for (const element of buttons.keys()) element.tabIndex = element === target ? 0 : -1;
  }

  /**
   * @param {Arc} arc
   * @param {string} text
   */
  function button(arc, text) {
    const element = h("button", {
      class: `term${arc.property === TYPE ? " class" : ""}${arc.to ? " link" : ""}${arc.entailed ? " entailed" : ""}`,
      tabindex: buttons.size === 0 ? 0 : -1,
      title: text,
      "aria-label": `${label(arc.property, state.prefixes)} ${text}${arc.entailed ? ", entailed" : ""}`,
      onclick: () => on.pick(arc),
    }, text);
    buttons.set(element, arc);
    return element;
  }

  function markPicked() {
    const picked = new Set(state.conditions.map(({ arc }) => arc.key));
    for (const [element, arc] of buttons) element.setAttribute("aria-pressed", String(picked.has(arc.key)));
  }

  /** @param {{verdict: string}[]} explanations One for each event, or none */
  function markMatches(explanations) {
    for (const option of chooser?.options ?? []) {
      option.label = explanations[option.index]?.verdict === "match" ? `${option.text}, a match` : option.text;
    }
  }

  /** @param {Arc[]} arcs */
  function list(arcs) {
    const rows = h("div", { class: "stack" });
    const search = h("input", { type: "search", "aria-label": "Find a property or value", placeholder: "Find a property or value", oninput: () => page(PAGE) });
    const lines = arcs.map((arc) => {
      const steps = pathTo(arc, MOST_STEPS);
      const start = steps[0].from.parent ? ["…"] : steps[0].from.term === THIS ? [] : [caption(steps[0].from.term, steps[0].from, state.prefixes)];
      const path = [...start, ...steps.slice(1).map((step) => step.from.name), label(arc.property, state.prefixes)].join(" › ");
      return { arc, path, value: caption(arc.value, arc.to, state.prefixes) };
    });
    /** @param {number} length */
    function page(length) {
      buttons.clear();
      const found = lines.filter(({ path, value }) => `${path} ${value}`.toLowerCase().includes(search.value.toLowerCase()));
      const cells = found.slice(0, length).map(({ arc, path, value }) => [h("code", {}, path), [button(arc, value), arc.entailed && badge("", "entailed")]]);
      const more = () => {
        page(length + PAGE);
        [...buttons.keys()][length].focus();
      };
      fill(rows, table("Arcs", ["Path", "Value"], cells), found.length > length && h("button", { onclick: more }, `Show more of ${found.length}`));
      markPicked();
    }
    page(PAGE);
    return h("div", { class: "stack listing" }, search, rows);
  }

  function clear() {
    shown.abort();
    shown = new AbortController();
    buttons.clear();
  }

  function paint() {
    clear();
    const graph = state.lifted?.events[state.event]?.mapping ? state.graph : "default";
    const forest = arrange((graph === "source" ? state.source : state.lifted)?.events[state.event]?.arcs ?? [], graph);
    const isLarge = forest.arcs.length > MOST_DRAWN.arcs || forest.vertices.length > MOST_DRAWN.vertices;
    if (forest.arcs.length === 0) {
      fill(canvas, h("p", { class: "empty" }, "The graph is empty. Check the document's format, or search its text with a regex."));
    } else if (state.layout === "drawing" && !isLarge) {
      fill(canvas, draw(forest, state.prefixes, button, shown.signal));
    } else {
      fill(canvas, state.layout === "drawing" && notice("", "This graph is too large to draw, so it is listed."), list(forest.arcs));
    }
    markPicked();
  }

  /** @param {import("./state.js").Lifted} lifted */
  function describe({ count, events, warnings }) {
    const reading = h("p", { class: "reading" });
    const read = () => {
      const { content_type, mapping } = events[state.event];
      const how = mapping ? ["by the mapping ", badge("info", mapping)] : "with no mapping: the graph is its own structure.";
      fill(reading, "Read as ", h("code", {}, content_type.split(";")[0]), ", ", how);
    };
    read();
    const numbers = Object.fromEntries(events.map((_, at) => [at, `Event ${at + 1} of ${count}`]));
    chooser = choice(numbers, String(state.event), (at) => {
      state.event = Number(at);
      read();
      paint();
      on.turn();
    }, "Event");
    const graph = choice({ default: "As mapped", source: "Before mapping" }, state.graph, (name) => {
      state.graph = name;
      paint();
    }, "Graph");
    return [
      h("div", { class: "row" }, reading, count > 1 && chooser, state.source && graph),
      warnings.slice(0, 5).map((warning) => notice("warn", warning)),
      h("p", { class: "muted" }, "Click a value or a class to make it a condition. ", h("span", { class: "term class entailed" }, "Dashed"), " ones are entailed by the ontology."),
    ];
  }

  /** @param {unknown} [error] Why there is no graph */
  function show(error) {
    fill(tools);
    if (!state.lifted?.events.length) {
      clear();
      fill(summary, error !== undefined && errorNotice(error));
      const why = state.lifted ? "The document holds no events." : "The document's graph appears here.";
      return void fill(canvas, h("p", { class: "empty" }, why));
    }
    fill(tools, switcher("Layout", { drawing: "Drawing", list: "List" }, state.layout, (layout) => {
      state.layout = layout;
      paint();
    }));
    fill(summary, describe(state.lifted));
    paint();
  }

  return { element: panel(2, "Pick from its graph", tools, summary, canvas), show, markPicked, markMatches };
}
