// The rule editor's conveniences: more rows, suggestions and the preview. The server checks everything.
(() => {
  const form = document.getElementById("editor");
  const preview = document.getElementById("preview");
  const EXAMPLES = { any_of: "One value, or several", none_of: "One value, or several", between: "50 and 150" };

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
    if (response?.ok && !response.redirected) preview.innerHTML = await response.text();
    else if (!signal.aborted) preview.textContent = "There is no preview: the server is away, or you are signed out.";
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
      value.placeholder = EXAMPLES[test.value] ?? "A number";
      value.setAttribute("list", lists.find((list) => list.dataset.attribute === attribute.value)?.id ?? "");
    }
  }

  function changed() {
    hintValues();
    showPreview();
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
    if (target.matches("[data-add]")) {
      const template = target.previousElementSibling;
      template.before(template.content.cloneNode(true));
      template.previousElementSibling.firstElementChild.focus();
    }
    if (target.matches("[data-remove]")) target.parentElement.remove();
    if (target.matches("[data-add], [data-remove]")) changed();
  });
  changed();
})();
