// All that the shop adds to the page script: buttons that send an event, its facets, and the demo's ribbon.
for (const button of document.querySelectorAll("[data-track]")) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    const { track: type, hotel: item_id, order, nights, price, then, go } = button.dataset;
    const problem = document.getElementById("problem");
    const bought = order && { order_id: order, lines: [{ item_id, quantity: Number(nights), price: Number(price) }] };
    button.disabled = true;
    problem.textContent = "";
    if (!(await nextclick.track({ type, item_id, ...bought }))) {
      problem.textContent = `“${label}” could not be confirmed: the server did not answer. Please try again.`;
      button.disabled = false;
      return button.focus();
    }
    if (go) return location.replace(go);
    button.parentElement.hidden = true;
    document.getElementById(then).hidden = false;
  });
}

const facets = document.getElementById("facets");
if (facets) {
  // An arrow key changes a closed list's value at each press, so the keyboard applies with Enter or the button.
  let byKeyboard = false;
  facets.addEventListener("pointerdown", () => (byKeyboard = false));
  facets.addEventListener("keydown", (event) => {
    byKeyboard = true;
    if (event.key !== "Enter") return;
    event.preventDefault();
    facets.submit();
  });
  facets.addEventListener("change", () => byKeyboard || facets.submit());
  // Back brings a page back with the choice that led away from it.
  addEventListener("pageshow", (event) => event.persisted && facets.reset());
}

document.getElementById("my-session").addEventListener("click", async (event) => {
  event.preventDefault();
  await nextclick.ready();
  location.assign(`/console/session?visitor=${nextclick.visitorId()}`);
});
document.getElementById("start-afresh").addEventListener("click", async () => {
  await nextclick.consent(false); // erases the visitor
  location.assign("/");
});
