// The end of /nextclick.js: reads the script's tag, and takes over the calls that the snippet has queued.

function pageEvent({ item, query, type, items, facets, value, results, order, lines }) {
  const { origin, pathname } = location;
  const isFromElsewhere = document.referrer && !`${document.referrer}/`.startsWith(`${origin}/`);
  return {
    type: type || (item ? "view" : query || facets ? "search" : "enter"),
    item_id: item || undefined,
    item_ids: items?.trim().startsWith("[") ? jsonAttribute("items", items) : items || undefined,
    query: query || undefined,
    facets: jsonAttribute("facets", facets),
    value,
    result_count: results,
    order_id: order || undefined,
    lines: jsonAttribute("lines", lines),
    url: origin + pathname,
    referrer: isFromElsewhere ? document.referrer : undefined,
  };
}

safely(() => {
  const tag = document.currentScript;
  const standIn = window.nextclick?.track ? window.nextclick : {}; // an element's id may be "nextclick" too
  const { queued = [] } = standIn;
  if (!tag || (standIn.track && !standIn.queued)) return; // the script is on the page twice

  const client = new Client({ server: tag.dataset.server || new URL(".", tag.src), consent: tag.dataset.consent });
  const calls = callsOf(client);
  window.nextclick = Object.assign(standIn, calls);
  delete standIn.queued;
  safely(() => client.track(pageEvent(tag.dataset), true));
  // The page may have kept one of the snippet's functions, so later calls come through the queue too.
  queued.push = ([name, given, resolve]) => resolve(calls[name](...given));
  for (const call of queued.splice(0)) queued.push(call);
});
