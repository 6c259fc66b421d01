// Draws each <figure class="chart"> from the JSON inside it (see charts.py).
// nextclickCharts.draw(figure, data) redraws one with new data; drawAll(root) draws those added later.
window.nextclickCharts = (() => {
  const drawn = new WeakMap();
  const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const formats = {
    number: new Intl.NumberFormat("en", { maximumFractionDigits: 2 }).format,
    percent: new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 }).format,
  };

  const whiskers = {
    id: "whiskers",
    afterDatasetsDraw(chart) {
      const { ctx } = chart;
      if (chart.config.type !== "bar") return;
      const flat = chart.options.indexAxis === "y";
      const scale = flat ? chart.scales.x : chart.scales.y;
      ctx.save();
      ctx.strokeStyle = token("text");
      ctx.beginPath();
      chart.data.datasets.forEach((series, index) => {
        if (!series.intervals || !chart.isDatasetVisible(index)) return;
        chart.getDatasetMeta(index).data.forEach((bar, at) => {
          if (!series.intervals[at]) return;
          const [low, high] = series.intervals[at].map((value) => scale.getPixelForValue(value));
          const point = (along, across) => (flat ? [along, bar.y + across] : [bar.x + across, along]);
          for (const [from, to] of [
            [point(low, 0), point(high, 0)],
            [point(low, -3), point(low, 3)],
            [point(high, -3), point(high, 3)],
          ]) {
            ctx.moveTo(...from);
            ctx.lineTo(...to);
          }
        });
      });
      ctx.stroke();
      ctx.restore();
    },
  };

  // The band around a line: two lines that the legend and the tooltip leave out, filled between.
  function band(series, index) {
    if (!series.intervals) return [];
    const edge = (side) => ({ isBand: true, data: series.intervals.map((ends) => ends?.[side] ?? null), borderWidth: 0, pointRadius: 0, pointHoverRadius: 0 });
    return [edge(0), { ...edge(1), fill: "-1", backgroundColor: `${token(`series-${(index % 8) + 1}`)}22` }];
  }

  function dataset(series, index, data) {
    const colour = token(`series-${(index % 8) + 1}`);
    const common = { label: series.name, data: series.values, intervals: series.intervals, borderColor: colour };
    if (data.kind === "bars" || data.kind === "rows") {
      return { ...common, backgroundColor: colour, borderRadius: 3, maxBarThickness: 36 };
    }
    return {
      ...common,
      backgroundColor: `${colour}22`,
      pointBackgroundColor: colour,
      fill: data.kind === "area" && (data.stacked ? "stack" : "origin"),
      borderWidth: 2,
      borderDash: index < 8 ? [] : [5, 3],
      pointRadius: series.values.filter((value) => value !== null).length > 2 ? 0 : 3,
      pointHoverRadius: 4,
      cubicInterpolationMode: "monotone",
    };
  }

  function options(data) {
    const flat = data.kind === "rows";
    const named = flat || (data.kind === "bars" && data.labels.length <= 12);
    const whole = data.format === "number" && data.series.every((series) => series.values.every((value) => !(value % 1)));
    const format = formats[data.format];
    const color = token("muted");
    const marks = { usePointStyle: true, boxWidth: 7, boxHeight: 7 };
    const labels = {
      stacked: data.stacked,
      grid: { display: false },
      border: { color: token("border") },
      // A few bars each need their name, even at a slant. Of many, some may go without.
      ticks: named ? { color, autoSkip: false } : { color, maxRotation: 0, autoSkipPadding: 16 },
      title: { display: Boolean(data.x_title), text: data.x_title, color },
    };
    const values = {
      stacked: data.stacked,
      beginAtZero: true,
      suggestedMax: Math.max(0, ...data.series.flatMap((series) => series.intervals ?? []).flat()),
      grid: { color: token("grid"), drawTicks: false },
      border: { display: false },
      ticks: { color, padding: 8, maxTicksLimit: 6, precision: whole ? 0 : undefined, callback: (value) => format(value) },
    };
    return {
      animation: false,
      maintainAspectRatio: false,
      indexAxis: flat ? "y" : "x",
      interaction: { mode: "index", intersect: false, axis: flat ? "y" : "x" },
      scales: flat ? { x: values, y: labels } : { x: labels, y: values },
      plugins: {
        legend: { display: data.series.length > 1, position: "bottom", labels: { ...marks, color, padding: 14, filter: (entry) => entry.text } },
        tooltip: {
          ...marks,
          padding: 10,
          boxPadding: 4,
          filter: (point) => !point.dataset.isBand,
          callbacks: {
            label: ({ dataset, dataIndex, raw }) => {
              const ends = dataset.intervals?.[dataIndex];
              return `${dataset.label}: ${raw === null ? "–" : format(raw)}${ends ? ` (${ends.map(format).join(" to ")})` : ""}`;
            },
          },
        },
      },
    };
  }

  function draw(figure, data = drawn.get(figure) ?? JSON.parse(figure.querySelector("script").textContent)) {
    drawn.set(figure, data);
    Chart.defaults.font.family = token("font");
    const canvas = figure.querySelector("canvas");
    Chart.getChart(canvas)?.destroy();
    if (data.kind === "rows") {
      figure.style.height = `${60 + data.labels.length * (12 + 16 * (data.stacked ? 1 : data.series.length))}px`;
    }
    const bands = data.kind === "line" ? data.series.flatMap(band) : [];
    new Chart(canvas, {
      type: data.kind === "line" || data.kind === "area" ? "line" : "bar",
      data: { labels: data.labels, datasets: [...data.series.map((series, index) => dataset(series, index, data)), ...bands] },
      options: options(data),
      plugins: [whiskers],
    });
  }

  const drawAll = (root = document) => root.querySelectorAll("figure.chart").forEach((figure) => draw(figure));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll());
  drawAll();
  return { draw, drawAll };
})();
