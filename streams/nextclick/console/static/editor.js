// The rule editor's conveniences: more rows, suggestions, the preview and a draft. The server checks everything.
(() => {
  const form = document.getElementById("editor");
  const preview = document.getElementById("preview");
  const IN_VIEW = "the item in view";
  const EXAMPLES = {
    any_of: "One value, or several",
    none_of: "One value, or several",
    between: "50 and 150",
    max_age_days: "2 days",
    facet: "The facet's name, if another",
    ...Object.fromEntries(["same", "different", "higher", "lower"].map((test) => [test, IN_VIEW])),
  };

  // Runs `work` once the typing pauses, and abandons a run that a later one has overtaken.
  function latest(work, pauseMs) {
    let timer, running;
    return (...given) => {
      clearTimeout(timer);
      running?.abort();
      const { signal } = (running = new AbortController());
      timer = setTimeout(() => work(signal, ...given).catch(() => {}), pauseMs);
    };
  }

  const showPreview = latest(async (signal) => {
    const body = new URLSearchParams(new FormData(form));
    const response = await fetch(form.dataset.preview, { method: "POST", body, signal }).catch(() => null);
    if (response?.ok && !response.redirected) {
      preview.innerHTML = await response.text();
      for (const link of preview.querySelectorAll("a")) link.target = "_blank";
    } else if (response?.status === 401 || response?.status === 403 || response?.redirected) {
      preview.textContent = "Your sign-in has expired. Save will ask you to sign in, and keeps your work.";
    } else if (!signal.aborted) preview.textContent = "There is no preview: the server does not answer.";
  }, 350);

  const suggest = latest(async (signal, input) => {
    const query = new URLSearchParams({ q: input.value });
    const items = await (await fetch(`${input.dataset.suggest}?${query}`, { signal })).json();
    input.list.replaceChildren(...items.map((item) => new Option(item.title, item.id)));
    const chosen = items.find((item) => item.id === input.value);
    input.parentElement.querySelector("[data-title]").textContent = chosen?.title ?? "";
  }, 120);

  function hintValues() {
    const lists = [...document.querySelectorAll("datalist[data-attribute]")];
    for (const line of form.querySelectorAll(".line:not(.variant)")) {
      const [attribute, test, value] = line.children;
      value.placeholder = EXAMPLES[test.value] ?? "A number or a date";
      value.readOnly = value.placeholder === IN_VIEW;
      if (value.readOnly) value.value = "";
      value.setAttribute("list", lists.find((list) => list.dataset.attribute === attribute.value)?.id ?? "");
    }
  }

  function addLine(lines) {
    const template = lines.querySelector("template");
    template.before(template.content.cloneNode(true));
    return template.previousElementSibling;
  }

  // The draft lives in this page's entry of the history, so Back and Reload bring back what was typed.
  const drafted = () => [...form.elements].filter(({ name }) => name && name !== "csrf_token");
  const isTicked = ({ type }) => type === "radio" || type === "checkbox";
  const keepDraft = latest(async () => {
    history.replaceState({ draft: [...new FormData(form)].filter(([name]) => name !== "csrf_token") }, "");
  }, 0);

  function restoreDraft(entries) {
    const draft = new URLSearchParams(entries);
    for (const lines of form.querySelectorAll(".lines")) {
      for (const line of lines.querySelectorAll(".line")) line.remove();
      const { name } = lines.querySelector("template").content.querySelector("input");
      draft.getAll(name).forEach(() => addLine(lines));
    }
    const values = {};
    for (const field of drafted()) {
      const given = (values[field.name] ??= draft.getAll(field.name));
      if (isTicked(field)) field.checked = given.includes(field.value);
      else field.value = given.shift() ?? "";
    }
    document.getElementById("restored").hidden = false;
  }

  function changed() {
    hintValues();
    showPreview();
    keepDraft();
  }

  form.addEventListener("input", ({ target }) => {
    target.removeAttribute("aria-invalid");
    if (target.dataset.suggest) suggest(target);
    changed();
  });
  form.addEventListener("focusin", ({ target }) => target.dataset.suggest && suggest(target));
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("aside input")) event.preventDefault(); // it would save
  });
  form.addEventListener("click", (event) => {
    const { target } = event;
    if (target.dataset.confirm && !confirm(target.dataset.confirm)) event.preventDefault();
    if (target.matches("[data-add]")) addLine(target.parentElement).firstElementChild.focus();
    if (target.matches("[data-remove]")) target.parentElement.remove();
    if (target.matches("[data-add], [data-remove]")) changed();
  });
  if (history.state?.draft) restoreDraft(history.state.draft);
  hintValues();
  showPreview();
})();
