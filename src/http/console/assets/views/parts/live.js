// Keeping a view current, without moving things under the visitor's hands.

import { streamUrl } from "../../api.js";
import { errorNotice, fill, h, notice } from "../../dom.js";

const POLL_MS = 2000;
/** A poll rests for so many times as long as it took, which bounds the load on a large broker. */
const REST_FACTOR = 8;
const RECONNECT_MS = 2000;
/** A stream that is faster is sampled. */
const MOST_EVENTS_A_SECOND = 500;

/**
 * @param {number} milliseconds
 * @returns {Promise<void>}
 */
function sleep(milliseconds) {
  return new Promise((done) => setTimeout(done, milliseconds));
}

/**
 * Replaces an element's children, and keeps the focus and the scrolling. It leaves text that is selected, and a click under way.
 * @param {HTMLElement} element
 * @param {...import("../../dom.js").Child} children
 */
export function refresh(element, ...children) {
  const fresh = fill(/** @type {HTMLElement} */ (element.cloneNode()), children);
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && element.contains(selection.anchorNode);
  if (isSelected || element.querySelector("a:active, button:active") || fresh.isEqualNode(element)) return;
  const keyOf = (/** @type {Element} */ it) => it.getAttribute("data-key") ?? it.getAttribute("href");
  const focused = document.activeElement;
  const key = focused && element.contains(focused) && keyOf(focused);
  const offsets = [...element.querySelectorAll(".scroll")].map((it) => [it.scrollLeft, it.scrollTop]);
  element.replaceChildren(...fresh.childNodes);
  element.querySelectorAll(".scroll").forEach((it, at) => it.scrollTo(offsets[at]?.[0] ?? 0, offsets[at]?.[1] ?? 0));
  const controls = /** @type {NodeListOf<HTMLElement>} */ (element.querySelectorAll("a, button"));
  if (key) [...controls].find((it) => keyOf(it) === key)?.focus({ preventScroll: true });
}

/** The button that holds a view still. `changes` has the event `thaw`. */
export class Freezer {
  isFrozen = false;
  changes = new EventTarget();
  button = h("button", { type: "button", "aria-pressed": false, onclick: () => this.set(!this.isFrozen) }, "Freeze");

  /** @param {boolean} isFrozen */
  set(isFrozen) {
    this.isFrozen = isFrozen;
    this.button.setAttribute("aria-pressed", String(isFrozen));
    if (!isFrozen) this.changes.dispatchEvent(new Event("thaw"));
  }
}

/**
 * Runs `work` now and then again and again, while the page is seen. Gives a function that runs it at once.
 * @param {(signal: AbortSignal) => Promise<void>} work
 * @param {{signal: AbortSignal, status: HTMLElement, freezer?: Freezer}} options `status` shows what `work` throws
 */
export function poll(work, { signal, status, freezer }) {
  let turn = new AbortController();
  async function restart() {
    turn.abort();
    turn = new AbortController();
    const own = AbortSignal.any([signal, turn.signal]);
    while (!own.aborted) {
      const start = performance.now();
      try {
        await work(own);
        refresh(status);
      } catch (error) {
        if (!own.aborted) refresh(status, errorNotice(error));
      }
      await sleep(Math.max(POLL_MS, REST_FACTOR * (performance.now() - start)));
      while (!own.aborted && (document.hidden || freezer?.isFrozen)) await sleep(250);
    }
  }
  restart();
  return () => void restart();
}

/**
 * Gives `take` the last events of a topic filter, and then the new ones, until it is refused. After a break some come twice.
 * It uses a WebSocket, since a browser opens only six plain connections to a host, over all its tabs.
 * @param {{topic: string, last: number, signal: AbortSignal, status: HTMLElement}} options
 * @param {(notification: any) => void} take
 */
export async function follow({ topic, last, signal, status }, take) {
  let isSampled = false;
  /**
   * @param {URL} address
   * @returns {Promise<string | void>} A refusal, which a new connection would get too
   */
  const listen = (address) => new Promise((resolve) => {
    const socket = new WebSocket(address.href.replace(/^http/, "ws"));
    const end = (/** @type {string | void} */ refusal) => {
      socket.onmessage = socket.onclose = null;
      signal.removeEventListener("abort", leave);
      socket.close();
      resolve(refusal);
    };
    const leave = () => end();
    let [second, taken] = [0, 0];
    signal.addEventListener("abort", leave);
    socket.onopen = () => socket.send(JSON.stringify({ type: "subscribe", subscription: { topic, replay: { last } } }));
    socket.onclose = () => {
      refresh(status, notice("warn", "The connection to the broker is lost. Trying again…"));
      end();
    };
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "error") end(message.problem.detail);
      if (message.type === "closed") end();
      if (message.type === "ok") refresh(status, isSampled && notice("info", "Events have come too fast to show them all."));
      if (message.type !== "event") return;
      const now = Math.floor(performance.now() / 1000);
      [second, taken] = [now, now === second ? taken + 1 : 1];
      take(message);
      if (taken < MOST_EVENTS_A_SECOND) return;
      isSampled = true;
      end();
    };
  });
  while (!signal.aborted) {
    const address = await streamUrl("/v1/ws").catch((error) => refresh(status, errorNotice(error)));
    const refusal = address && !signal.aborted && (await listen(address));
    if (refusal) return refresh(status, notice("bad", refusal));
    await sleep(RECONNECT_MS);
  }
}
