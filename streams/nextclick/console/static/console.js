// Keeps a page current by fetching it again and changing only what differs, so focus and scrolling stay.
(() => {
  const REST_MS = 2000;
  const LONGEST_REST_MS = 6000;
  const isChart = (node) => node.matches?.("figure.chart");
  const alike = (one, other) => one.nodeName === other.nodeName && one.id === other.id;

  function patchAttributes(old, fresh) {
    const readersOwn = (name) => name === "open";
    for (const { name } of [...old.attributes]) {
      if (!fresh.hasAttribute(name) && !readersOwn(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value && !readersOwn(name)) old.setAttribute(name, value);
    }
  }

  function patch(old, fresh) {
    if (!(old instanceof Element)) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    } else if (isChart(old)) {
      const [data, newData] = [old, fresh].map((figure) => figure.querySelector("script"));
      if (data.textContent === newData.textContent || old.matches(":hover")) return;
      data.textContent = newData.textContent;
      nextclickCharts.draw(old, JSON.parse(data.textContent));
    } else {
      patchAttributes(old, fresh);
      patchChildren(old, fresh);
    }
  }

  function patchChildren(old, fresh) {
    const wanted = [...fresh.childNodes];
    wanted.forEach((node, index) => {
      const here = old.childNodes[index] ?? null;
      const twin = node.id ? [...old.children].find((child) => alike(child, node)) : here && alike(here, node) && here;
      if (!twin || twin !== here) old.insertBefore(twin || node, here);
      if (twin) patch(twin, node);
    });
    while (old.childNodes.length > wanted.length) old.lastChild.remove();
  }

  function drawNewCharts(page) {
    for (const chart of Object.values(Chart.instances)) if (!chart.canvas.isConnected) chart.destroy();
    for (const figure of page.querySelectorAll("figure.chart")) {
      if (!Chart.getChart(figure.querySelector("canvas"))) nextclickCharts.draw(figure);
    }
  }

  async function refresh(page) {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
    if (response.redirected) return location.assign(response.url);
    if (response.status === 404) return;
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("page");
    if (!response.ok || !fresh) throw new Error(`status ${response.status}`);
    patch(page, fresh);
    drawNewCharts(page);
  }

  async function keepCurrent(page) {
    let tookMs = 0;
    while (page.hasAttribute("data-live")) {
      // A page that is dear to make, or a server that is busy, is asked less often.
      await new Promise((wake) => setTimeout(wake, Math.min(Math.max(REST_MS, 10 * tookMs), LONGEST_REST_MS)));
      if (document.hidden || !getSelection().isCollapsed) continue;
      const began = performance.now();
      document.getElementById("offline").hidden = await refresh(page).then(() => true, () => false);
      tookMs = performance.now() - began;
    }
  }

  const nav = document.querySelector(".topbar nav");
  const current = nav.querySelector("[aria-current]");
  if (current) nav.scrollLeft = current.offsetLeft - (nav.clientWidth - current.clientWidth) / 2;
  keepCurrent(document.getElementById("page"));
})();
