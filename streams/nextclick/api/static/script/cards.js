// A widget's default look. The page's own nodes are hidden and never removed: a framework may own them.

const STYLES = `@layer nextclick {
  [data-nextclick-covered] > :not([data-nextclick-part]) { display: none !important; }
  :where(.nextclick-list) { display: grid; grid-template-columns: repeat(auto-fill, minmax(140px, 1fr));
    gap: 16px; margin: 0; padding: 0; list-style: none; }
  :where(.nextclick-item) { display: grid; gap: 4px; color: inherit; text-decoration: none; overflow-wrap: anywhere; }
  :where(.nextclick-image) { width: 100%; aspect-ratio: 4 / 3; object-fit: cover; border-radius: 8px; }
  :where(.nextclick-title) { font-weight: 600; }
  :where(.nextclick-reason) { font-size: 0.85em; opacity: 0.7; }
  :where(.nextclick-more) { margin-top: 16px; }
}`;
let sheet; // unlike a style element, it passes a strict Content-Security-Policy

function adoptStyles(root) {
  if (!root.adoptedStyleSheets || root.adoptedStyleSheets.includes(sheet)) return;
  if (!sheet) (sheet = new CSSStyleSheet()).replaceSync(STYLES);
  root.adoptedStyleSheets = [...root.adoptedStyleSheets, sheet];
}

function element(tag, name, text) {
  const made = document.createElement(tag);
  if (name) made.className = `nextclick-${name}`;
  if (text !== undefined) made.textContent = text;
  return made;
}

function priceText(price, currency) {
  const options = { minimumFractionDigits: Number.isInteger(price) ? 0 : 2 };
  try {
    const money = currency ? { style: "currency", currency } : {};
    return price.toLocaleString(document.documentElement.lang || undefined, { ...options, ...money });
  } catch {
    return `${price} ${currency ?? ""}`;
  }
}

function card(item, { currency, reasons }) {
  const link = element("a", "item");
  Object.assign(link.dataset, { item: item.item_id, source: item.source });
  if (item.url) link.href = item.url;
  if (item.image) link.append(Object.assign(element("img", "image"), { alt: "", loading: "lazy", src: item.image }));
  link.append(element("span", "title", item.title ?? item.item_id));
  if (item.price !== undefined) link.append(element("span", "price", priceText(item.price, currency)));
  if (reasons) link.append(element("span", "reason", item.reason));
  const entry = element("li");
  entry.append(link);
  return entry;
}

class Cards {
  constructor(place, showMore) {
    this.place = place;
    this.entries = new WeakMap(); // by item
    this.blanked = new Map(); // the page's own text nodes, which no style can hide
    this.heading = element("h2", "heading");
    this.list = element("ul", "list");
    this.button = Object.assign(element("button", "more"), { type: "button", onclick: showMore });
    for (const part of [this.heading, this.list, this.button]) part.dataset.nextclickPart = "";
  }

  draw({ items, control, hasMore }, options) {
    const { place, heading, list, button, entries } = this;
    adoptStyles(place.getRootNode());
    this.cover(control !== "external");
    const added = items.filter((item) => !entries.has(item));
    for (const item of added) entries.set(item, card(item, options));
    list.replaceChildren(...items.map((item) => entries.get(item)));
    if (button.matches(":focus")) entries.get(added[0])?.firstChild.focus({ preventScroll: true });
    heading.textContent = options.heading ?? "";
    button.textContent = options.more ?? "";
    const wanted = items.length ? [options.heading && heading, list, hasMore && options.more && button] : [];
    let before = null;
    for (const part of [button, list, heading]) {
      if (!wanted.includes(part)) part.remove();
      else before = part.parentNode === place ? part : place.insertBefore(part, before);
    }
  }

  cover(covered) {
    this.place.toggleAttribute("data-nextclick-covered", covered);
    for (const [node, text] of this.blanked) node.data ||= text;
    const texts = covered ? [...this.place.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE) : [];
    this.blanked = new Map(texts.map((node) => [node, node.data]));
    for (const node of texts) node.data = "";
  }

  remove() {
    for (const part of [this.heading, this.list, this.button]) part.remove();
    this.cover(false);
  }
}
