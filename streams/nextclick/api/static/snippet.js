((tag, queued = [], src = tag.dataset.server.replace(/\/?$/, "/nextclick.js")) => {
  const queue = (name) => (...given) => new Promise((done) => {
    queued.push([name, given, done]);
    setTimeout(done, 3000, null);
  });
  if (window.nextclick?.track) return;
  window.nextclick = { queued, visitorId: () => null, consent(given) {
    try { localStorage.setItem("nextclick.consent", Boolean(given)); } catch {}
    return queue("consent")(given);
  } };
  for (const name of ["track", "refresh", "more", "ready"]) nextclick[name] = queue(name);
  const make = (name, more) => Object.assign(document.createElement(name), { nonce: tag.nonce }, more);
  const script = make("script", { src });
  Object.assign(script.dataset, tag.dataset);
  document.head.append(make("link", { rel: "preload", as: "script", href: src, onload: () => document.head.append(script) }));
})(document.currentScript);
