// All that the shop adds to the page script: buttons that send an event, and two conveniences for the demo.
for (const button of document.querySelectorAll("[data-track]")) {
  button.addEventListener("click", async () => {
    const { track: type, hotel: item_id, value, then, go } = button.dataset;
    button.disabled = true;
    await nextclick.track({ type, item_id, value: value && Number(value) });
    if (go) return location.replace(go);
    button.parentElement.hidden = true;
    document.getElementById(then).hidden = false;
  });
}

document.getElementById("facets")?.addEventListener("change", (event) => event.currentTarget.submit());

// The Back button may bring a page back as it was, with its old lists.
addEventListener("pageshow", (event) => event.persisted && nextclick.refresh());

document.getElementById("my-session").href = `/console/session?visitor=${nextclick.visitorId()}`;
document.getElementById("start-afresh").addEventListener("click", () => {
  nextclick.consent(false); // forgets the visitor's id
  location.assign("/");
});
