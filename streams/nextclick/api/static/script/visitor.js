// What the browser keeps of its visitor, and whether it may.

const warn = (problem) => console.warn(`nextclick: ${problem}`);

/** Runs the job, and turns a failure into a warning, so that no error of ours reaches the page. */
function safely(job) {
  try {
    return job();
  } catch (error) {
    warn(error);
    return null;
  }
}

const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

const unstored = new Map(); // where storage is forbidden or full, a visit lasts one page

function recall(key) {
  try {
    return unstored.get(key) ?? localStorage.getItem(`nextclick.${key}`);
  } catch {
    return null;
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

function recallList(key) {
  try {
    return [...JSON.parse(recall(key) ?? "[]")].filter(Boolean);
  } catch {
    return [];
  }
}

const keepList = (key, list) => keep(key, list.length ? JSON.stringify(list) : null);

class Visitor {
  /** `stated` is the site's word on consent: "true", "false", "ask" or undefined. */
  constructor(stated) {
    this.stated = stated;
  }

  get choice() {
    return this.stated === "true" || this.stated === "false" ? this.stated : recall("consent");
  }

  get consents() {
    return this.choice ? this.choice === "true" : this.stated === undefined && !navigator.globalPrivacyControl;
  }

  get id() {
    if (!this.consents) return null;
    if (!recall("visitor")) keep("visitor", randomId());
    return recall("visitor");
  }

  choose(given) {
    this.stated = undefined;
    keep("consent", String(Boolean(given)));
  }

  /** After a refusal the id is kept only in `erase`, until the server has erased it. */
  obeyRefusal() {
    if (this.choice !== "false") return;
    if (recall("visitor")) keepList("erase", [...recallList("erase"), recall("visitor")]);
    for (const key of ["visitor", "clicked", "action", "unsent"]) keep(key, null);
  }
}
