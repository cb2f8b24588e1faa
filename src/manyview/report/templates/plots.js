// Plots in SVG. They are drawn again when their width changes, so that text keeps its size.

const DAY = 86400;
const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200].concat(
  [1, 2, 7, 14].map((days) => days * DAY),
);
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

const numberText = (value) => (value || 0).toLocaleString("en", { maximumSignificantDigits: 12 });
const stamp = (seconds) => new Date(Math.round(1000 * seconds)).toISOString().replace("T", " ").slice(0, -1);
const dots = (points) => points.map(([x, y]) => `M${x.toFixed(1)} ${y.toFixed(1)}h0`).join("");
const extent = (values) => values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);

function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  const length = Math.min(Math.max(Math.floor(to / step) - first + 1, 0) || 0, 50);
  return Array.from({ length }, (_, i) => (first + i) * step);
}

/** Return up to about `most` round numbers. */
function roundNumbers(from, to, most) {
  const least = (to - from) / most;
  const power = 10 ** Math.floor(Math.log10(least));
  return multiples(
    [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least),
    from,
    to,
  );
}

function dateTicks(from, to, most) {
  const least = (to - from) / most;
  if (least < 0.5)
    return roundNumbers(from, to, most).map((x) => [
      x,
      stamp(x)
        .slice(14)
        .replace(/\.?0+$/, ""),
    ]);
  const step = CLOCK_STEPS.find((own) => own >= least);
  const day = (x) => `${Number(stamp(x).slice(8, 10))} ${MONTHS[stamp(x).slice(5, 7) - 1]}`;
  if (step)
    return multiples(step, from, to).map((x) => [x, x % DAY ? stamp(x).slice(11, step < 60 ? 19 : 16) : day(x)]);
  const month = 30.436875 * DAY;
  const months = [1, 2, 3, 6].find((own) => own * month >= least) ?? 12 * Math.ceil(least / (12 * month));
  return multiples(months, from / month - 1, to / month + 1)
    .map((own) => Date.UTC(1970, own) / 1000)
    .filter((x) => from <= x && x <= to)
    .map((x) => [x, `${MONTHS[stamp(x).slice(5, 7) - 1]} ${stamp(x).slice(0, 4)}`]);
}

/** The file or recording in which an x lies, where several are laid end to end. */
const stretchAt = (x) => data.timeline.stretches.findLast(([, start], i) => start <= x || !i) ?? ["", 0, 0];
const suffix = () => (data.timeline.axis === "seconds" ? " s" : "");

/** Return pairs of a place on the run's own axis and its label. */
function timeTicks(from, to, most) {
  if (data.timeline.axis === "date") return dateTicks(from, to, most);
  const starts = data.timeline.stretches.filter(([, start]) => from < start && start <= to);
  if (starts.length > 1) {
    const letters = (70 / Math.min(starts.length + 1, most)) * (most / 6);
    const every = Math.ceil(starts.length / most);
    const short = (name) => (name.length > letters ? `…${name.slice(-Math.max(letters, 4))}` : name);
    const all = [[stretchAt(from)[0], from], ...starts];
    return all.filter((_, i) => i % every === 0).map(([name, start]) => [start, short(name), "start"]);
  }
  const edges = [from, ...starts.map(([, start]) => start), to];
  return edges.slice(1).flatMap((end, i) => {
    const shift = stretchAt(edges[i])[2];
    return roundNumbers(edges[i] - shift, end - shift, (most * (end - edges[i])) / (to - from))
      .filter((x) => data.timeline.axis !== "row" || Number.isInteger(x))
      .map((x) => [x + shift, numberText(x) + suffix()]);
  });
}

function timeText(x) {
  if (data.timeline.axis === "date") return stamp(x).slice(0, 19);
  const [name, , shift] = stretchAt(x);
  const own = data.timeline.axis === "row" ? Math.round(x - shift) : Number((x - shift).toFixed(2));
  return `${name && `${name}, `}${numberText(own)}${suffix()}`;
}

/** An empty plot in `holder`, with its grid and labels. `x` and `y` give pixels, and `add` draws within the axes. */
function frame(holder, [x0, x1], [y0, y1], xTicks, yTicks) {
  const [width, height] = [holder.clientWidth, holder.clientHeight];
  const left = 10 + 7 * Math.max(4, ...yTicks.map(([, label]) => label.length));
  const [across, down] = [Math.max(width - left - 6, 1), height - 24];
  const x = (value) => ((value - x0) / (x1 - x0)) * across;
  const y = (value) => Math.max(-1e4, Math.min(1e4, down - ((value - y0) / (y1 - y0)) * down));
  const inner = make("svg", { x: left, y: 2, width: across, height: down });
  const svg = make("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true });
  const add = (tag, attributes) => inner.appendChild(make(tag, attributes));
  for (const [value, label] of yTicks) {
    add("path", { class: "grid", d: `M0 ${y(value)}H${across}` });
    svg.append(make("text", { x: left - 6, y: Math.max(y(value) + 6, 10), "text-anchor": "end" }, label));
  }
  let taken = -Infinity;
  for (const [value, label, anchor = "middle"] of xTicks(x0, x1, Math.max(2, across / 85))) {
    const start = left + x(value) - (anchor === "middle" ? 3.2 * label.length : 0);
    add("path", { class: "grid", d: `M${x(value)} 0V${down}` });
    if (start < taken || start + 6.4 * label.length > width) continue;
    svg.append(make("text", { x: left + x(value), y: height - 5, "text-anchor": anchor }, label));
    taken = start + 6.4 * label.length + 6;
  }
  svg.append(inner);
  holder.replaceChildren(svg);
  const shade = (from, to, kind) => {
    const [start, end] = [Math.max(x(from), -9), Math.min(x(to), across + 9)];
    return add("rect", { class: kind, x: start - 2, width: Math.max(end - start, 0) + 4, height: down });
  };
  return { x, y, add, shade, left, across };
}

function whenSized(holder, draw) {
  new ResizeObserver(() => holder.clientWidth && draw()).observe(holder);
  return holder;
}

/** Values against their expected band, with `span` shaded. The line breaks at a gap in the values or in time. */
function bandChart(chart, span) {
  const isSpectrum = chart.axis === "hertz";
  const xs = isSpectrum ? chart.x.map(Math.log10) : chart.x;
  const steps = xs
    .slice(1)
    .map((x, i) => x - xs[i])
    .sort((a, b) => a - b);
  const longest = isSpectrum ? Infinity : 10 * steps[Math.floor(0.9 * steps.length)];
  const runs = (isKnown) => {
    const found = [];
    xs.forEach((x, i) => {
      if (!isKnown(i)) return;
      if (!i || !isKnown(i - 1) || x - xs[i - 1] > longest) found.push([]);
      found.at(-1).push(i);
    });
    return found;
  };
  // A band is very wide where its inputs are missing, and must not flatten the readings.
  const ends = [...chart.low, ...chart.high].filter((value) => value !== null).sort((a, b) => a - b);
  const usual = ends.slice(Math.floor(0.03 * ends.length), Math.ceil(0.97 * ends.length));
  const [low, high] = extent([...chart.values.filter((value) => value !== null), ...usual]);
  const room = 0.07 * (high - low) || Math.abs(low) / 10 || 1;
  const hertz = (x) => (x < 3 ? `${numberText(10 ** x)} Hz` : `${numberText(10 ** (x - 3))} kHz`);
  const xTicks = isSpectrum ? (from, to) => multiples(1, from, to).map((x) => [x, hertz(x)]) : timeTicks;
  const yTicks = roundNumbers(low - room, high + room, 5).map((y) => [y, numberText(y) + (isSpectrum ? " dB" : "")]);
  const band = isSpectrum ? "its usual range" : "its expected band";
  const holder = make("div", { class: "chart", role: "img", "aria-label": `${chart.name} and ${band}` });
  whenSized(holder, () => {
    const [first, last] = extent(xs);
    const margin = 0.01 * (last - first) || 1;
    const plot = frame(holder, [first - margin, last + margin], [low - room, high + room], xTicks, yTicks);
    const through = (rows, values) =>
      rows.map((i) => `${plot.x(xs[i]).toFixed(1)} ${plot.y(values[i]).toFixed(1)}`).join("L");
    if (span && !isSpectrum) plot.shade(...span, "span");
    const banded = runs((i) => chart.low[i] !== null && chart.high[i] !== null);
    const outline = (rows) => `M${through(rows, chart.low)}L${through([...rows].reverse(), chart.high)}Z`;
    plot.add("path", { class: "band", d: banded.map(outline).join("") });
    const lines = runs((i) => chart.values[i] !== null);
    plot.add("path", { class: "line", d: lines.map((rows) => `M${through(rows, chart.values)}h0`).join("") });
    const outside = banded
      .flat()
      .filter((i) => chart.values[i] !== null)
      .filter((i) => chart.values[i] < chart.low[i] || chart.values[i] > chart.high[i]);
    plot.add("path", { class: "outside", d: dots(outside.map((i) => [plot.x(xs[i]), plot.y(chart.values[i])])) });
  });
  return make("figure", {}, make("figcaption", {}, make("b", {}, chart.name), ` and ${band}`), holder);
}

const bandCharts = (charts, span) =>
  charts &&
  make(
    "div",
    { class: "charts" },
    charts.map((own) => bandChart(own, span)),
  );
