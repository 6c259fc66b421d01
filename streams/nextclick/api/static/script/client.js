// Gathers a page's events and its widgets' questions into calls, one call at a time, so that they keep their order.

const PATIENCE_MS = 3000; // the longest that a page waits for one of our promises
const MOST_WAITING = 100;
const OPENS_A_PAGE = ["view", "search", "enter"];
const UNDOES = ["dismiss", "remove_from_cart", "refund", "sign_out"];

/** A copy that later changes of the page's object cannot reach, with the defaults that the server would fill in. */
function completed(given) {
  const event = JSON.parse(JSON.stringify(given));
  if (Array.isArray(event.lines)) event.item_ids ??= event.lines.map((line) => line.item_id);
  event.type ||= event.item_id || event.item_ids ? "view" : event.query || event.facets ? "search" : "enter";
  return event;
}

const showsPersonalHistory = ({ scenario, options }) => scenario === "recently_viewed" || options?.strategy === "recent";

class Client {
  constructor({ server, consent }) {
    this.visitor = new Visitor(consent === undefined ? undefined : String(consent));
    this.transport = new Transport(String(server), this.visitor);
    this.repeats = new Repeats();
    this.widgets = new Map(); // by place
    this.subject = {}; // what the page is about: every widget's question repeats it
    this.dismissed = new Set();
    this.waiting = [];
    this.page = null; // the lists on show, which repeat no item; null when all must be drawn anew
    this.turn = Promise.resolve();
    if (typeof document !== "undefined") safely(() => this.start()); // a server may render the page first
  }

  start() {
    const once = (name, pending) => pending && new Promise((done) => document.addEventListener(name, done));
    this.turn = Promise.all([
      once("DOMContentLoaded", document.readyState === "loading"),
      once("prerenderingchange", document.prerendering),
    ]);
    const leave = () => this.waiting.length && !document.prerendering && this.call().catch(warn);
    addEventListener("pagehide", leave);
    addEventListener("pageshow", (event) => event.persisted && this.refresh());
    document.addEventListener("visibilitychange", () => {
      if (document.hidden) leave();
      for (const widget of this.widgets.values()) widget.rewatch();
    });
    this.transport.eraseRefused().catch(warn);
    this.waiting = this.transport.unsent().map((event) => ({ event }));
    if (this.waiting.length) this.schedule();
  }

  /** `isTags` marks the event of the script's tag, which says what the page is about whatever its type. */
  track(given, isTags = false) {
    const event = completed(given);
    const [text, last] = [JSON.stringify(event), this.waiting.at(-1)];
    const asksForItself = Boolean(event.scenario || event.options);
    const opens = OPENS_A_PAGE.includes(event.type);
    if (opens && last?.text === text) return last.result; // React's strict mode runs each effect twice
    if (this.waiting.length >= MOST_WAITING) throw new Error(`${MOST_WAITING} events wait for the server already`);

    const namesSubject = event.type === "request" && !asksForItself && (event.item_id || event.item_ids);
    const isSubject = isTags ? !UNDOES.includes(event.type) : opens || Boolean(namesSubject);
    if (isSubject) this.setSubject(event);
    if (event.type === "dismiss") this.dismissed.add(String(event.item_id));
    if (event.type === "remove_from_cart") this.removeFromSubject(event);
    for (const widget of this.widgets.values()) widget.draw();

    const entry = { event, text, asksForItself, isSubject };
    if (this.isRepeat(event, isTags)) {
      entry.event = { type: "request", ...this.subject, scenario: event.scenario, options: event.options };
    }
    this.transport.hold(entry.event);
    if (event.type !== "impression") this.page = null;
    entry.result = new Promise((resolve) => (entry.resolve = resolve));
    this.waiting.push(entry);
    this.schedule();
    return entry.result;
  }

  setSubject(event) {
    const { item_id, item_ids, query, facets } = event;
    this.subject = { item_id, item_ids, query, facets };
    this.opening = event;
  }

  removeFromSubject({ item_id, item_ids = [] }) {
    const gone = [item_id, item_ids].flat().map(String);
    const { item_ids: before } = this.subject;
    if (Array.isArray(before)) this.subject.item_ids = before.filter((each) => !gone.includes(String(each)));
  }

  isRepeat(event, isTags) {
    if (!this.visitor.consents) return false;
    if (event.type === "view") return this.repeats.wasJustClicked(event);
    const isAction = isTags && !OPENS_A_PAGE.includes(event.type) && event.type !== "request";
    return (isAction || event.type === "purchase") && this.repeats.wasSentByThisPage(event);
  }

  hides(item_id) {
    return this.dismissed.has(item_id) || item_id === String(this.subject.item_id);
  }

  noteClick(item_id) {
    if (this.visitor.consents) this.repeats.noteClick(item_id);
  }

  /** Impressions and clicks wait for no other call, as the page may be about to go. */
  report(events) {
    if (events.length && this.visitor.consents) this.transport.send(events, false).catch(warn);
  }

  refresh() {
    this.page = null;
    return this.schedule();
  }

  more(place) {
    const widget = this.widgets.get(place);
    if (!widget) throw new Error("more() takes the element of a widget that has been drawn");
    if (!widget.isAsking) widget.wantsList = true;
    return this.schedule();
  }

  mount(place, options) {
    if (this.widgets.has(place)) this.unmount(this.widgets.get(place));
    const widget = new Widget(this, place, options);
    this.widgets.set(place, widget);
    widget.isMounted = true;
    // The items of a widget that has gone would stay out of this one.
    if (this.page?.hasGaps) this.page = null;
    this.schedule();
    return widget;
  }

  unmount(widget) {
    if (this.widgets.get(widget.place) !== widget) return;
    if (this.page && widget.page === this.page) this.page.hasGaps = true;
    this.widgets.delete(widget.place);
    widget.remove();
  }

  consent(given) {
    const before = this.visitor.consents;
    this.visitor.choose(given);
    const erased = this.transport.eraseRefused();
    if (before === this.visitor.consents) return erased;
    // So far the page was asked about without an id. Now it can count.
    const isUntold = given && this.opening && !this.waiting.some(({ isSubject }) => isSubject);
    return Promise.all([erased, isUntold ? this.track(this.opening, true) : this.refresh()]);
  }

  schedule() {
    this.next ??= this.turn = this.turn.then(() => ((this.next = null), this.call())).catch(warn);
    return this.next;
  }

  /** The page's widgets, from top to bottom. */
  findWidgets() {
    for (const widget of this.widgets.values()) {
      if (!widget.isMounted && !widget.place.isConnected) this.unmount(widget);
    }
    for (const place of document.querySelectorAll("[data-nextclick]")) {
      if (!this.widgets.has(place)) this.widgets.set(place, new Widget(this, place));
    }
    const isAfter = (one, other) => one.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_PRECEDING;
    return [...this.widgets.values()].sort((one, other) => (isAfter(one.place, other.place) ? 1 : -1));
  }

  /** Adds a question for each widget. The page's own event serves as the first, which saves a list. */
  addQuestions(entries, widgets, page) {
    const questions = widgets.map((widget) => ({ widget, ...widget.question() }));
    // A list of the visitor's own items has no others to turn to, so it chooses first.
    questions.sort((one, other) => showsPersonalHistory(other) - showsPersonalHistory(one));
    for (const { widget, facets, ...question } of questions) {
      const last = entries.at(-1);
      Object.assign(widget, { wantsList: false, isAsking: true });
      const asked = { ...question, page_id: page.id };
      if (last?.isSubject && !last.asksForItself && !last.widget && !facets) {
        entries[entries.length - 1] = { ...last, widget, event: { ...last.event, ...asked }, alone: last };
      } else {
        const narrowed = facets && { facets: { ...this.subject.facets, ...facets } };
        entries.push({ widget, event: { type: "request", ...this.subject, ...narrowed, ...asked } });
      }
    }
  }

  async call() {
    const widgets = this.findWidgets();
    const asking = widgets.filter((widget) => !this.page || widget.wantsList);
    const page = (this.page ??= { id: randomId(), listed: new Set() });
    const entries = this.waiting.splice(0);
    this.addQuestions(entries, asking, page);
    if (!entries.length) return;
    const answers = await this.transport.send(entries.map(({ event }) => event), true);
    const firstList = answers[entries.findIndex(({ widget }) => widget && widget === widgets[0])]?.list;
    let asksAgain = false;
    for (const [index, { event, widget, alone, asksForItself, resolve }] of entries.entries()) {
      const { taken, refused, list } = answers[index];
      if (widget) widget.isAsking = false;
      if (widget && refused && event.options) {
        // A wrong option must cost neither the page's event nor the widget.
        Object.assign(widget, { refusedOptions: JSON.stringify(event.options), wantsList: true });
        if (alone) this.waiting.unshift(alone);
        asksAgain = true;
        continue;
      }
      if (alone && refused) asksAgain = widget.wantsList = true;
      const isCurrent = this.page === page && this.widgets.get(widget?.place) === widget;
      if (widget && list && isCurrent) safely(() => widget.take(list, page));
      if (resolve && !taken) this.repeats.unmark(event);
      resolve?.(taken ? ((!asksForItself && firstList) || list) : null);
    }
    if (asksAgain) await this.call();
  }
}

/** The public calls. None throws, none rejects, and none keeps the page waiting for long. */
function callsOf(client) {
  const patiently = (job) =>
    new Promise((resolve) => {
      const timer = setTimeout(resolve, PATIENCE_MS, null);
      Promise.resolve(safely(job)).catch(warn).then((result) => (clearTimeout(timer), resolve(result ?? null)));
    });
  const nothing = () => undefined;
  return {
    track: (event) => patiently(() => client.track(event)),
    refresh: () => patiently(() => client.refresh()).then(nothing),
    more: (place) => patiently(() => client.more(place)).then(nothing),
    consent: (given) => patiently(() => client.consent(given)).then(nothing),
    visitorId: () => (typeof document === "undefined" ? null : safely(() => client.visitor.id)),
    ready: async () => true,
    mount(place, options) {
      const widget = safely(() => client.mount(place, options));
      return () => void (widget && safely(() => client.unmount(widget)));
    },
  };
}
