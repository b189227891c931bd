// The names in an XML document, as an XPath has to write them.

const MARKUP = /<!--[^]*?(?:-->|$)|<!\[CDATA\[[^]*?(?:\]\]>|$)|<(\/?)([^\s<>/!?"']+)(?![^\s<>/])((?:"[^"<]*"|'[^'<]*'|[^<>"'])*)>/g;
const ATTRIBUTE = /\s([^\s=]+)\s*=\s*(?:"([^"]*)"|'([^']*)')/g;

/**
 * The prefixes that a document declares, and its elements and attributes written with them. XPath has no default
 * namespace, so that one is called `d`. A prefix that is taken gets a number.
 * @param {string} text
 * @param {Record<string, string>} kept Prefixes that keep their meaning
 */
export function xmlNames(text, kept) {
  const prefixes = new Map(Object.entries(kept));
  /** @type {(wanted: string, namespace: string) => string} */
  const bind = (wanted, namespace) => {
    let prefix = wanted;
    for (let number = 2; (prefixes.get(prefix) ?? namespace) !== namespace; number++) prefix = `${wanted}${number}`;
    prefixes.set(prefix, namespace);
    return prefix;
  };
  const uses = text.trimStart().startsWith("<") ? usedNames(text) : [];
  // The document's own `d` comes before the one that is made up.
  for (const { prefix, namespace } of uses) if (prefix && namespace) bind(prefix, namespace);
  const names = uses.map(({ mark, prefix, namespace, local }) => {
    const written = namespace ? bind(prefix || "d", namespace) : prefix;
    return `${mark}${written && `${written}:`}${local}`;
  });
  return { prefixes: Object.fromEntries(prefixes), names: [...new Set(names)] };
}

/**
 * The content security policy leaves no way to call the browser's own parser.
 * @param {string} text
 */
function usedNames(text) {
  /** @type {Map<string, {mark: string, prefix: string, namespace: string | undefined, local: string}>} */
  const uses = new Map();
  /** @type {Map<string, string>[]} */
  const scopes = [];
  for (const [, isEnd, element, rest] of text.matchAll(MARKUP)) {
    if (isEnd) scopes.pop();
    if (isEnd || !element) continue;
    let scope = scopes.at(-1) ?? new Map();
    const names = [["", element]];
    for (const [, name, double, single] of rest.matchAll(ATTRIBUTE)) {
      if (/^xmlns(:|$)/.test(name)) scope = new Map(scope).set(name.slice("xmlns:".length), (double ?? single).replaceAll("&amp;", "&"));
      else names.push(["@", name]);
    }
    for (const [mark, name] of names) {
      const [local, prefix = ""] = name.split(":").reverse();
      const namespace = mark && !prefix ? undefined : scope.get(prefix);
      uses.set(`${mark}${name} ${namespace}`, { mark, prefix, namespace, local });
    }
    if (!rest.endsWith("/")) scopes.push(scope);
  }
  return [...uses.values()];
}
