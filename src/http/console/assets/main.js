// Shows the view that the address names: `#/trace?uid=…` calls `render` of `views/trace.js`.

import { refusals } from "./api.js";
import { errorNotice, fill, h, href, notice } from "./dom.js";
import { identify, isSignedIn, resume, showSignIn, signOut } from "./session.js";

/**
 * @callback Render
 * @param {HTMLElement} root An empty element in the page
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal Aborted when the visitor leaves the view
 * @returns {void | Promise<void>} What it throws is shown
 */

const VIEWS = new Map([
  ["playground", "Playground"],
  ["topics", "Topics"],
  ["subscriptions", "Subscriptions"],
  ["failures", "Failures"],
  ["trace", "Trace"],
  ["ontology", "Ontology"],
  ["gateways", "Gateways"],
  ["mesh", "Mesh"],
]);

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const nav = /** @type {HTMLElement} */ (document.querySelector("nav"));
const account = /** @type {HTMLElement} */ (document.querySelector("#account"));
let visit = new AbortController();

/** @param {import("./session.js").Visitor | null} visitor */
function showAccount(visitor) {
  // A broker with no users gives no name, and has nobody to sign in as.
  if (!visitor?.name) return void fill(account);
  const [words, onclick] = isSignedIn() ? ["Sign out", signOut] : ["Sign in", () => show(true)];
  fill(account, h("span", { class: "muted" }, visitor.name), h("button", { class: "quiet", onclick }, words));
}

async function show(wantsSignIn = false) {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const name = path || "playground";
  fill(nav, [...VIEWS].map(([view, title]) => h("a", { href: href(view), "aria-current": view === name ? "page" : null }, title)));
  document.title = `${VIEWS.get(name) ?? "Not found"} · Triplewire`;
  const root = h("div", { class: "view" });
  fill(main, root);
  if (!VIEWS.has(name)) return void root.append(notice("warn", "The console has no such view."));
  try {
    const visitor = await identify();
    if (signal.aborted) return;
    showAccount(visitor);
    if (!visitor || wantsSignIn) return showSignIn(root, enter);
    root.classList.add(name);
    /** @type {{render: Render}} */
    const view = await import(`./views/${name}.js`);
    if (!signal.aborted) await view.render(root, new URLSearchParams(query), signal);
  } catch (error) {
    if (!signal.aborted) root.append(errorNotice(error));
  }
}

/** What had the focus is about to go, so the keyboard starts at the top of the view. */
function enter() {
  main.focus({ preventScroll: true });
  show();
}

addEventListener("hashchange", enter);
// A guest's 401 only says that the guest may not do that, so it leaves the view alone.
refusals.addEventListener("unauthorized", async () => {
  const { signal } = visit;
  const wasSignedIn = isSignedIn();
  const visitor = await identify().catch(() => undefined);
  if (!signal.aborted && (visitor === null || wasSignedIn !== isSignedIn())) show(true);
});
resume();
show();
