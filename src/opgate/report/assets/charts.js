// Charts in SVG, and the speed ratios.
function shape(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...present(children));
  return element;
}

// A function that maps the range of some values onto a range of pixels.
function scaleOf(values, from, to) {
  const least = Math.min(...values);
  const span = Math.max(...values) - least;
  return (value) => (span ? from + ((value - least) / span) * (to - from) : (from + to) / 2);
}

// Each point has a `time`, a `commit` and a `value`.
function trendChart(title, points, format) {
  const values = points.map((point) => point.value);
  const x = scaleOf(points.map((point) => Date.parse(point.time)), 50, 292);
  const y = scaleOf(values, 72, 10);
  const places = points.map((point) => [x(Date.parse(point.time)), y(point.value)]);
  const caption = `${title}: from ${format(values[0])} to ${format(values.at(-1))}`;
  const levels = [...new Set([Math.min(...values), Math.max(...values)])].flatMap((value) => [
    shape("line", { class: "axis", x1: 46, x2: 298, y1: y(value), y2: y(value) }),
    shape("text", { x: 42, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const dots = points.map((point, index) => shape("circle", { cx: places[index][0], cy: places[index][1], r: 2.5 },
    shape("title", {}, `${shortTime(point.time)} ${shortCommit(point.commit)}: ${format(point.value)}`)));
  return make("figure", {}, make("figcaption", {}, caption),
    shape("svg", { viewBox: "0 0 300 96", role: "img", "aria-label": caption }, levels,
      shape("polyline", { class: "series", points: places.join(" ") }), dots,
      shape("text", { x: 46, y: 92 }, points[0].time.slice(0, 10)),
      shape("text", { x: 298, y: 92, "text-anchor": "end" }, points.at(-1).time.slice(0, 10))));
}

function earlierRatios(ratios) {
  const y = scaleOf([...ratios, 0.9, 1.1], 17, 1);
  const points = ratios.map((ratio, index) => [1 + (78 * index) / (ratios.length - 1), y(ratio)]);
  const label = `over ${plural(ratios.length, "run")}, from ${ratios[0].toFixed(2)}`;
  const chart = shape("svg", { width: 80, height: 18, "aria-hidden": true },
    shape("line", { class: "axis", x1: 0, x2: 80, y1: y(1), y2: y(1) }), shape("polyline", { class: "series", points: points.join(" ") }));
  return [chart, make("span", { className: "soft" }, label)];
}

function showSpeed() {
  if (!gate.speed.length) return;
  const x = scaleOf([0.8, 1.25, ...gate.speed.flatMap((each) => [each.low, each.high])].map(Math.log), 4, 196);
  const at = (ratio) => x(Math.log(ratio));
  const row = (each) => line(
    tag(each.status, each.status), cellLink(each.cell),
    shape("svg", { width: 200, height: 18, "aria-hidden": true },
      shape("line", { class: "axis", x1: at(1), x2: at(1), y1: 0, y2: 18 }),
      shape("line", { class: "series", x1: at(each.low), x2: at(each.high), y1: 9, y2: 9 }),
      shape("circle", { cx: at(each.ratio), cy: 9, r: 4 })),
    `${each.ratio.toFixed(2)} (${each.low.toFixed(2)} to ${each.high.toFixed(2)})`,
    each.earlier.length > 1 && earlierRatios(each.earlier));
  const others = [...new Set(gate.speed.map((each) => each.against))].join(" or ");
  fillSection("speed",
    softLine(`Each kernel's time as a multiple of its time on ${others}, with a 95% confidence interval. Above 1 it is `,
      "slower here. ", bold("Noisy"), " says that the host could not tell whether it is beyond the threshold."),
    cutList(gate.speed, row, 10, "rows"));
}
