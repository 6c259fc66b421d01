/* nextclick's script for a site's pages: sends events, draws widgets, and reports what was seen and clicked. */
(() => {
  "use strict";
  const script = document.currentScript;
  if (window.nextclick || !script) return;

  const settings = script.dataset;
  const endpoint = new URL("v1/events", settings.server ? settings.server.replace(/\/?$/, "/") : script.src).href;
  const SEEN_MS = 500;
  const SEEN_PIXELS = 150;
  const CLICK_LASTS_MS = 30000;
  const GIVE_UP_MS = 8000;
  const STYLES = `
    :where(.nextclick-list) { display: grid; grid-template-columns: repeat(auto-fill, minmax(140px, 1fr));
      gap: 16px; margin: 0; padding: 0; list-style: none; }
    :where(.nextclick-item) { display: grid; gap: 4px; color: inherit; text-decoration: none; overflow-wrap: anywhere; }
    :where(.nextclick-image) { width: 100%; aspect-ratio: 4 / 3; object-fit: cover; border-radius: 8px; }
    :where(.nextclick-title) { font-weight: 600; }
    :where(.nextclick-reason) { font-size: 0.85em; opacity: 0.7; }`;

  // Where storage is forbidden, a visit lasts one page.
  const unstored = new Map();
  function recall(key) {
    try {
      return localStorage.getItem(`nextclick.${key}`) ?? unstored.get(key);
    } catch {
      return unstored.get(key);
    }
  }
  function keep(key, value) {
    try {
      unstored.delete(key);
      if (value) localStorage.setItem(`nextclick.${key}`, value);
      else localStorage.removeItem(`nextclick.${key}`);
    } catch {
      if (value) unstored.set(key, value);
    }
  }

  const randomId = () =>
    Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

  function consents() {
    if (settings.consent === "true" || settings.consent === "false") return settings.consent === "true";
    const choice = recall("consent");
    return choice ? choice === "true" : !("consent" in settings || navigator.globalPrivacyControl);
  }

  function visitorId() {
    if (!consents()) return null;
    if (!recall("visitor")) keep("visitor", randomId());
    return recall("visitor");
  }

  /** Gives the server's answer, or null. As plain text, it needs no preflight request. */
  async function send(event, recommend) {
    const visitor = visitorId();
    if (!visitor && !recommend) return null;
    const { type, item_id, item_ids, query, facets, scenario, options } = event;
    const body = visitor
      ? { visitor_id: visitor, event_id: randomId(), ...event }
      : { consent: false, type, item_id, item_ids, query, facets, scenario, options };
    try {
      const response = await fetch(recommend ? `${endpoint}?recommend=true` : endpoint, {
        method: "POST",
        body: JSON.stringify(body),
        credentials: "omit",
        referrerPolicy: "strict-origin",
        keepalive: type !== "request",
        signal: AbortSignal.timeout?.(GIVE_UP_MS),
      });
      const answer = await response.json();
      if (answer.error) console.warn(`nextclick: ${answer.error}`);
      return answer;
    } catch (error) {
      console.warn(`nextclick: ${error}. Is ${location.origin} in serve.allowed_origins?`);
      return null;
    }
  }

  function element(tag, name, text) {
    const made = document.createElement(tag);
    if (name) made.className = `nextclick-${name}`;
    if (text !== undefined) made.textContent = text;
    return made;
  }

  function safeUrl(text) {
    try {
      const url = new URL(text, document.baseURI);
      return text && ["http:", "https:"].includes(url.protocol) ? url.href : null;
    } catch {
      return null;
    }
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

  function card(item, options) {
    const link = element("a", "item");
    const [url, image] = [safeUrl(item.url), safeUrl(item.image)];
    Object.assign(link.dataset, { item: item.item_id, source: item.source });
    if (url) link.href = url;
    if (image) link.append(Object.assign(element("img", "image"), { alt: "", loading: "lazy", src: image }));
    link.append(element("span", "title", item.title ?? item.item_id));
    if (item.price !== undefined) link.append(element("span", "price", priceText(item.price, options.currency)));
    if ("reasons" in options) link.append(element("span", "reason", item.reason));
    const entry = element("li");
    entry.append(link);
    return entry;
  }

  class Widget {
    constructor(place) {
      this.place = place;
      this.own = [...place.childNodes]; // the site's present recommender
      this.asked = 0;
      this.watcher = new IntersectionObserver((entries) => this.watch(entries.at(-1)), {
        threshold: [0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5],
      });
      for (const name of ["click", "auxclick"]) place.addEventListener(name, (event) => this.clicked(event));
    }

    async ask(event) {
      const { nextclick: scenario, top, strategy } = this.place.dataset;
      const options = top || strategy ? { top: top ? Number(top) : undefined, strategy } : undefined;
      const turn = ++this.asked;
      const list = await send({ scenario: scenario || undefined, options, ...event }, true);
      if (list?.items && turn === this.asked) this.draw(list);
      return list;
    }

    draw(list) {
      const { place } = this;
      if (this.showsOwn !== false) this.own = [...place.childNodes]; // it may have drawn itself since
      this.showsOwn = list.control === "external";
      // Anyone can send a click on a made-up id, so only the catalog's text is shown.
      const items = list.items.filter((item) => item.title || item.url);
      if (items.length < list.items.length) console.warn("nextclick: left out items that the catalog lacks");
      if (this.showsOwn) {
        if (this.own[0]?.parentNode !== place) place.replaceChildren(...this.own);
      } else if (items.length) {
        const cards = element("ul", "list");
        cards.append(...items.map((item) => card(item, place.dataset)));
        place.replaceChildren(...(place.dataset.heading ? [element("h2", "heading", place.dataset.heading)] : []), cards);
      } else {
        place.replaceChildren();
      }
      this.list = list;
      this.reported = !(items.length || list.control) || list.fallback;
      this.rewatch();
      place.dispatchEvent(new CustomEvent("nextclick:list", { detail: list, bubbles: true }));
    }

    rewatch() {
      this.watcher.disconnect();
      this.timer = clearTimeout(this.timer);
      if (this.list && !this.reported) this.watcher.observe(this.place);
    }

    /** Seen: half of it, or a good strip of a tall one, on screen for a moment. An empty place counts whole. */
    watch(entry) {
      const inSight = entry.intersectionRatio >= 0.5 || entry.intersectionRect.height >= SEEN_PIXELS;
      if (inSight && !document.hidden) this.timer ??= setTimeout(() => this.report(), SEEN_MS);
      else this.timer = clearTimeout(this.timer);
    }

    report() {
      if (this.reported) return;
      this.reported = true;
      this.rewatch();
      const own = this.showsOwn ? [...this.place.querySelectorAll("[data-item]")].map((each) => each.dataset.item) : [];
      const { recommendation_id, scenario } = this.list;
      return send({ type: "impression", recommendation_id, scenario, item_ids: own.length ? [...new Set(own)] : undefined });
    }

    clicked(event) {
      const chosen = event.target.closest("[data-item]");
      if (!this.list || event.button > 1 || !this.place.contains(chosen) || chosen === this.place || !consents()) return;
      const item_id = chosen.dataset.item;
      const { recommendation_id, fallback } = this.list;
      this.report();
      // Sent now, since the item's page may have no script. If it has, it must not count the view again.
      keep("clicked", JSON.stringify([item_id, Date.now()]));
      send({ type: "view", item_id, recommendation_id: fallback ? undefined : recommendation_id });
    }
  }

  const known = new WeakMap();
  const widgets = () =>
    [...document.querySelectorAll("[data-nextclick]")].map((place) => {
      if (!known.has(place)) known.set(place, new Widget(place));
      return known.get(place);
    });

  function wasJustClicked({ type, item_id }) {
    if (!consents() || (type ?? "view") !== "view" || item_id === undefined) return false;
    const [clicked, time] = JSON.parse(recall("clicked") ?? "[]");
    keep("clicked", null);
    return clicked === String(item_id) && Date.now() - time < CLICK_LASTS_MS;
  }

  function pageEvent() {
    const { item: item_id, query, type, items, facets, value, results } = settings;
    const event = {
      type: type || (item_id ? "view" : query || facets ? "search" : "enter"),
      item_id: item_id || undefined,
      item_ids: items,
      query,
      facets,
      value,
      result_count: results,
      url: location.origin + location.pathname,
    };
    if (document.referrer && new URL(document.referrer).origin !== location.origin) event.referrer = document.referrer;
    return event;
  }

  let latest; // what the page is about
  let queue = new Promise((resolve) =>
    document.readyState === "loading" ? document.addEventListener("DOMContentLoaded", resolve) : resolve(),
  );
  /** One at a time, so that events arrive in the order in which they happened. */
  const inTurn = (job) => {
    const result = queue.then(job);
    queue = result.catch((error) => console.warn(`nextclick: ${error}`));
    return result;
  };

  /** Without consent nothing is remembered, so each widget's question must say it all. */
  function question() {
    const { item_id, item_ids, type } = latest;
    if (!consents()) return latest;
    return type === "dismiss" || type === "purchase" ? { type: "request" } : { type: "request", item_id, item_ids };
  }

  async function tell(event, wantsList) {
    if (event.type === "impression") return send(event, false);
    latest = event;
    const [first, ...others] = widgets();
    const told = wasJustClicked(event) ? question() : event;
    const list = await (first && !told.scenario && !told.options ? first.ask(told) : send(told, wantsList));
    const rest = first && (told.scenario || told.options) ? [first, ...others] : others;
    await Promise.all(rest.map((widget) => widget.ask(question())));
    return list;
  }

  const refresh = () => inTurn(() => Promise.all(widgets().map((widget) => widget.ask(question()))));

  window.nextclick = {
    track: (event) => inTurn(() => tell(event, true)),
    refresh,
    visitorId,
    consent(given) {
      const before = consents();
      delete settings.consent;
      keep("consent", String(Boolean(given)));
      if (!given) for (const key of ["visitor", "clicked"]) keep(key, null);
      return before === consents() ? queue : inTurn(() => tell(latest));
    },
  };

  if (document.adoptedStyleSheets) {
    const sheet = new CSSStyleSheet(); // unlike a style element, it passes a strict Content-Security-Policy
    sheet.replaceSync(`@layer nextclick { ${STYLES} }`);
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  }
  document.addEventListener("visibilitychange", () => widgets().forEach((widget) => widget.rewatch()));
  inTurn(() => tell(pageEvent()));
})();
