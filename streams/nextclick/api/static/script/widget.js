// One place on a page: the lists that it shows, and which of them were seen and clicked.

const SEEN_MS = 500;
const SEEN_PIXELS = 150;

function safeUrl(text) {
  try {
    const url = new URL(text, document.baseURI);
    return text && ["http:", "https:"].includes(url.protocol) ? url.href : undefined;
  } catch {
    return undefined;
  }
}

function jsonAttribute(name, text) {
  try {
    return text ? JSON.parse(text) : undefined;
  } catch {
    warn(`data-${name} is not JSON, so it is left out: ${text}`);
  }
}

class Widget {
  /** `given` are options from JavaScript. They override the place's attributes. */
  constructor(client, place, given = {}) {
    Object.assign(this, { client, place, given });
    this.shown = []; // a list, and those that "show more" added
    this.wantsList = true;
    this.cards = given.draw ? null : new Cards(place, () => safely(() => client.more(place)));
    this.watcher = new IntersectionObserver((entries) => this.watch(entries.at(-1)), {
      threshold: [0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5],
    });
    this.onClick = (event) => safely(() => this.clicked(event));
    // On the way down, since a card's own handler may stop the event or take the card away.
    for (const name of ["click", "auxclick"]) place.addEventListener(name, this.onClick, true);
  }

  get options() {
    const { nextclick, top, facets, reasons, more, ...others } = this.place.dataset;
    return {
      ...others,
      scenario: nextclick || undefined,
      top: top ? Number(top) : undefined,
      facets: jsonAttribute("facets", facets),
      reasons: reasons !== undefined,
      more: more === "" ? "Show more" : more,
      ...this.given,
    };
  }

  /** The fields that ask for this widget's list. Options that the server has refused are left out. */
  question() {
    const { scenario, top, strategy, facets } = this.options;
    const options = top || strategy ? { top, strategy: strategy || undefined } : undefined;
    return { scenario, facets, options: JSON.stringify(options) === this.refusedOptions ? undefined : options };
  }

  /** A list for the same page is added to those before it. */
  take(list, page) {
    if (page !== this.page) this.shown = [];
    this.page = page;
    // Anyone can send a click on a made-up id, so our cards show only the catalog's text.
    const drawable = list.items.filter((item) => !this.cards || item.title || item.url);
    if (drawable.length < list.items.length) warn("left out items that the catalog lacks");
    const items = drawable
      .filter((item) => !page.listed.has(item.item_id))
      .map((item) => ({ ...item, url: safeUrl(item.url), image: safeUrl(item.image) }));
    for (const item of items) page.listed.add(item.item_id);
    this.shown.push({ list, items, clicked: new Set(), reported: !(items.length || list.control) || list.fallback });
    this.draw();
    this.rewatch();
    this.place.dispatchEvent(new CustomEvent("nextclick:list", { detail: list, bubbles: true }));
  }

  draw() {
    if (!this.shown.length) return;
    const [first, last] = [this.shown[0], this.shown.at(-1)];
    const view = {
      items: this.shown.flatMap(({ items }) => items).filter((item) => !this.client.hides(item.item_id)),
      control: first.list.control,
      hasMore: last.items.length > 0 && last.list.items.length >= first.list.items.length,
    };
    safely(() => (this.cards ? this.cards.draw(view, this.options) : this.given.draw(view)));
  }

  remove() {
    this.shown = [];
    this.rewatch();
    this.cards?.remove();
    for (const name of ["click", "auxclick"]) this.place.removeEventListener(name, this.onClick, true);
  }

  rewatch() {
    this.watcher.disconnect();
    this.timer = clearTimeout(this.timer);
    if (this.shown.some(({ reported }) => !reported)) this.watcher.observe(this.place);
  }

  /** Seen: half of it, or a good strip of a tall one, on screen for a moment. An empty place counts whole. */
  watch(entry) {
    const inSight = entry.intersectionRatio >= 0.5 || entry.intersectionRect.height >= SEEN_PIXELS;
    if (inSight && !document.hidden) this.timer ??= setTimeout(() => this.client.report(this.impressions()), SEEN_MS);
    else this.timer = clearTimeout(this.timer);
  }

  /** Gives each list's impression once. */
  impressions() {
    const unreported = this.shown.filter(({ reported }) => !reported);
    for (const each of unreported) each.reported = true;
    this.rewatch();
    return unreported.map(({ list: { recommendation_id, scenario, control } }) => {
      const own = control === "external" ? [...this.place.querySelectorAll("[data-item]")] : [];
      const item_ids = own.length ? [...new Set(own.map((each) => each.dataset.item))] : undefined;
      return { type: "impression", recommendation_id, scenario, item_ids };
    });
  }

  clicked(event) {
    const chosen = event.target.closest("[data-item]");
    if (!this.shown.length || event.button > 1 || !this.place.contains(chosen) || chosen === this.place) return;
    const control = event.target.closest("button");
    if (control !== chosen && chosen.contains(control)) return; // such as a card's "Add to cart"
    const item_id = chosen.dataset.item;
    const { list, clicked } =
      this.shown.find(({ items }) => items.some((item) => item.item_id === item_id)) ?? this.shown[0];
    const view = { type: "view", item_id, recommendation_id: list.fallback ? undefined : list.recommendation_id };
    this.client.noteClick(item_id);
    if (!clicked.has(item_id)) this.client.report([...this.impressions(), view]);
    clicked.add(item_id);
  }
}
