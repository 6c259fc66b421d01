// Events that the browser repeats, though the visitor did the thing once.

const CLICK_LASTS_MS = 30000;
const MOST_ACTIONS = 10;

class Repeats {
  constructor() {
    const arrival = globalThis.performance?.getEntriesByType?.("navigation")[0]?.type;
    this.replayed = arrival === "reload" || arrival === "back_forward" ? recallList("action") : [];
    // What follows the visitor's own click or key is new, even if it looks the same.
    for (const name of this.replayed.length ? ["pointerdown", "keydown"] : []) {
      addEventListener(name, () => (this.replayed = []), { capture: true, once: true });
    }
  }

  noteClick(item_id) {
    keepList("clicked", [item_id, Date.now()]);
  }

  /** A click on a card was sent as a view at once, since the item's page may have no script. */
  wasJustClicked({ item_id }) {
    const [clicked, time] = recallList("clicked");
    keep("clicked", null);
    return clicked === String(item_id) && Date.now() - time < CLICK_LASTS_MS;
  }

  /** Whether this page sent the same before it was reloaded or returned to. If not, it is noted. */
  wasSentByThisPage(event) {
    const mark = this.markOf(event);
    if (this.replayed.includes(mark)) return true;
    keepList("action", [...recallList("action"), mark].slice(-MOST_ACTIONS));
    return false;
  }

  /** The event did not arrive, so a reload should send it. */
  unmark(event) {
    keepList("action", recallList("action").filter((mark) => mark !== this.markOf(event)));
  }

  markOf({ type, item_id, item_ids, lines, value, order_id }) {
    const text = JSON.stringify([location.pathname, location.search, type, item_id, item_ids, lines, value, order_id]);
    return [...text].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 2 ** 47, 1);
  }
}
