// Calls to the server, and what is sent again on a later page if they fail.

const GIVE_UP_MS = 10000;
const KEEPALIVE_CHARACTERS = 16000; // a page has 64 KB for all calls that outlive it, its own too
const UNSENT_MS = 86400000;
const MOST_UNSENT = 20;
const ANONYMOUS_FIELDS = ["type", "item_id", "item_ids", "query", "facets", "scenario", "options", "page_id"];

const isSafeToRepeat = ({ type, order_id }) =>
  type === "sign_out" || (order_id && (type === "purchase" || type === "refund"));

class Transport {
  constructor(server, visitor) {
    this.server = server.replace(/\/?$/, "/");
    this.visitor = visitor;
    this.underWay = new Set();
  }

  /** Never fails. `settled` says that sending the same again would be of no use. */
  async post(path, content) {
    try {
      const body = JSON.stringify(content); // as plain text, it needs no preflight request
      const response = await fetch(this.server + path, {
        method: "POST",
        body,
        credentials: "omit",
        referrerPolicy: "strict-origin",
        keepalive: body.length < KEEPALIVE_CHARACTERS,
        signal: AbortSignal.timeout?.(GIVE_UP_MS),
      });
      const { error, lists = [], rejected = [] } = response.status === 204 ? {} : await response.json();
      if (error && !rejected.length) warn(error);
      for (const { reason, detail } of rejected) warn(detail ? `${reason}: ${detail}` : reason);
      return { ok: response.ok, settled: response.ok || response.status === 400, lists: [...lists], rejected };
    } catch (error) {
      warn(`${error}. Is ${this.server} up, and is ${location.origin} in its serve.allowed_origins?`);
      return { ok: false, settled: false, lists: [], rejected: [] };
    }
  }

  /** For each event: whether it was `taken` or `refused`, and its `list`, which an outage may also give. */
  async send(events, wantsLists) {
    const visitor_id = this.visitor.id;
    const bodies = events.map((event) =>
      visitor_id
        ? { visitor_id, event_id: randomId(), ...event }
        : { consent: false, ...Object.fromEntries(ANONYMOUS_FIELDS.map((name) => [name, event[name]])) },
    );
    const call = this.post(wantsLists ? "v1/events?recommend=all" : "v1/events", bodies);
    this.underWay.add(call);
    const { ok, settled, lists, rejected } = await call;
    this.underWay.delete(call);
    if (settled) this.release(events);
    return events.map((event, place) => {
      const refused = rejected.some(({ index }) => index === place);
      const list = refused || event.type === "impression" ? null : lists.shift();
      return { taken: ok && !refused, refused, list: Array.isArray(list?.items) ? list : null };
    });
  }

  /** Keeps an order or a sign-out until the server has it. */
  hold(event) {
    if (!this.visitor.consents || !isSafeToRepeat(event)) return;
    event.event_id ??= randomId();
    keepList("unsent", [...recallList("unsent"), { event, at: Date.now() }].slice(-MOST_UNSENT));
  }

  release(events) {
    const ids = events.map((event) => event.event_id);
    keepList("unsent", recallList("unsent").filter(({ event }) => !ids.includes(event?.event_id)));
  }

  /** What earlier pages could not send. */
  unsent() {
    const recent = recallList("unsent").filter(({ event, at }) => event && Date.now() - at < UNSENT_MS);
    keepList("unsent", recent);
    return this.visitor.consents ? recent.map(({ event }) => event) : [];
  }

  /** Waits for the calls under way, since an event after the erasure would start a new history. */
  async eraseRefused() {
    this.visitor.obeyRefusal();
    await Promise.all(this.underWay);
    for (const visitor_id of recallList("erase")) {
      if (!(await this.post("v1/forget", { visitor_id })).settled) return;
      keepList("erase", recallList("erase").filter((id) => id !== visitor_id));
    }
  }
}
