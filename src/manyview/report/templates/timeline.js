// The scores over time or by row. It zooms by dragging, by its buttons and by keys.

const timeline = (() => {
  // Of more events in view than this, only the strongest are shaded.
  const MOST_SHADED = 30;
  const { x: xs, score: scores, group: groups, threshold, isThinned } = data.timeline;
  const holder = byId("scores");
  const runs = data.events.filter((event) => event.x);
  const [first, last] = extent(xs.filter((x) => x !== null));
  const whole = [first - ((last - first) / 100 || 1), last + ((last - first) / 100 || 1)];
  const narrowest = data.timeline.axis === "row" ? 10 : Math.max((last - first) / 1e8, 0.01);
  const hint =
    `Drag to zoom. Click a red point${runs.length ? " or an event" : ""} to see it.` +
    (isThinned ? " Unlisted rows are thinned to the first and the highest of each short run." : "");
  let [range, chosen, plot, dragged, targets, shaded] = [whole, null, null, null, [], []];

  const isShown = (x, group) =>
    range[0] <= x && x <= range[1] && (byId("group").value === "" || group === Number(byId("group").value));

  /** Scores go on a scale that turns logarithmic far from zero, where a few huge ones would flatten the rest. */
  function scoreAxis(values) {
    const [low, high] = values.length ? extent(values) : [0, 1];
    const usual = Math.max(Math.abs(threshold ?? 0), Math.abs(low), 1e-12);
    if (high < 12 * usual) return [(value) => value, low, high, roundNumbers(low, high + (high === low), 5)];
    const decades = Math.log10(high / usual);
    const powers = multiples(decades < 2.5 ? 0.5 : Math.ceil(decades / 4), Math.log10(usual), Math.log10(high));
    const ticks = powers.map((power) => Number((10 ** power).toPrecision(1)));
    return [(value) => Math.asinh(value / usual), low, high, [0, ...ticks]];
  }

  function draw() {
    const listed = data.rows.filter(({ point, tags }) => isShown(point[0], point[2]) && !tags?.includes("not flagged"));
    const shown = [...xs.keys()].filter((i) => isShown(xs[i], groups?.[i]));
    const values = [...shown.map((i) => scores[i]), ...listed.map((row) => row.point[1]), ...[threshold ?? []].flat()];
    const [scale, low, high, ticks] = scoreAxis(values);
    const room = 0.05 * (scale(high) - scale(low)) || 1;
    const yTicks = ticks.filter((y) => y >= low).map((y) => [scale(y), numberText(y)]);
    plot = frame(holder, range, [scale(low) - room, scale(high) + room], timeTicks, yTicks);
    const inView = runs.filter(({ x, group }) => isShown(Math.max(x[0], Math.min(x[1], range[0])), group));
    shaded = inView.filter((event, rank) => rank < MOST_SHADED || event === chosen);
    shaded.forEach((event) => plot.shade(...event.x, event === chosen ? "span chosen" : "span"));
    // Points that share a pixel are drawn once.
    const [calm, flagged] = [new Map(), new Map()];
    const put = (into, x, score) => {
      const point = [plot.x(x), plot.y(scale(score))];
      into.set(Math.round(point[0] / 1.5) * 1000 + Math.round(point[1] / 1.5), point);
      return point;
    };
    shown.forEach((i) => put(data.isCut && scores[i] > (threshold ?? Infinity) ? flagged : calm, xs[i], scores[i]));
    targets = listed.map((row) => [row, put(flagged, ...row.point)]);
    holder.classList.toggle("sparse", shown.length < plot.across / 3);
    plot.add("path", { class: "calm", d: dots([...calm.values()]) });
    plot.add("path", { class: "outside", d: dots([...flagged.values()]) });
    if (threshold !== null)
      plot.add("path", { class: "threshold", d: `M0 ${plot.y(scale(threshold))}H${plot.across}` });
    const [from, to] = [Math.max(range[0], first), Math.min(range[1], last)].map(timeText);
    byId("range").textContent = `${from} to ${to}${threshold === null ? "" : ". The dashed line is the threshold."}`;
  }

  function zoomTo(from, to) {
    const width = Math.min(Math.max(to - from, narrowest), whole[1] - whole[0]);
    const start = Math.max(whole[0], Math.min((from + to - width) / 2, whole[1] - width));
    range = [start, start + width];
    draw();
  }

  function press(key) {
    const [from, to, quarter] = [...range, (range[1] - range[0]) / 4];
    const moves = { "+": [1, -1], "=": [1, -1], "-": [-2, 2], ArrowLeft: [-1, -1], ArrowRight: [1, 1] };
    if (key === "Home") zoomTo(...whole);
    else if (key in moves) zoomTo(from + moves[key][0] * quarter, to + moves[key][1] * quarter);
    return key === "Home" || key in moves;
  }

  const pixelOf = (event) => event.clientX - holder.getBoundingClientRect().left - plot.left;
  const xAt = (pixel) => range[0] + (pixel / plot.across) * (range[1] - range[0]);
  const runAt = (pixel) => shaded.find(({ x }) => xAt(pixel - 4) <= x[1] && x[0] <= xAt(pixel + 4));

  function rowAt(event) {
    const [x, y] = [pixelOf(event), event.clientY - holder.getBoundingClientRect().top - 2];
    const distance = ([, point]) => Math.hypot(point[0] - x, point[1] - y);
    return targets.filter((target) => distance(target) < 9).sort((a, b) => distance(a) - distance(b))[0]?.[0];
  }

  holder.addEventListener("pointerdown", (event) => {
    dragged = { from: pixelOf(event), brush: plot.add("rect", { class: "brush", height: "100%" }) };
    holder.setPointerCapture(event.pointerId);
  });
  holder.addEventListener("pointermove", (event) => {
    const row = rowAt(event);
    byId("readout").textContent = row ? `${row.time ?? row.id}: ${row.reason?.split(" | ")[0] ?? row.score}` : hint;
    dragged?.brush.setAttribute("x", Math.min(dragged.from, pixelOf(event)));
    dragged?.brush.setAttribute("width", Math.abs(dragged.from - pixelOf(event)));
  });
  holder.addEventListener("pointerup", (event) => {
    if (!dragged) return;
    const [from, to] = extent([dragged.from, pixelOf(event)]);
    dragged.brush.remove();
    dragged = null;
    if (to - from > 6) zoomTo(xAt(from), xAt(to));
    else if (rowAt(event)) rowList.showOnly(rowAt(event));
    else runAt(from)?.reveal();
  });
  holder.addEventListener("pointercancel", () => {
    dragged = null;
    draw();
  });
  holder.addEventListener(
    "keydown",
    (event) => !event.ctrlKey && !event.metaKey && !event.altKey && press(event.key) && event.preventDefault(),
  );
  for (const button of document.querySelectorAll("#timeline [data-key]")) {
    button.addEventListener("click", () => press(button.dataset.key));
  }
  data.timeline.groups.forEach((name, value) => byId("group").append(make("option", { value }, name)));
  byId("group").hidden = data.timeline.groups.length < 2;
  byId("group").addEventListener("change", draw);
  byId("readout").textContent = hint;
  whenSized(holder, draw);

  return {
    /** Zoom to an event, with as much again on either side. */
    choose(event) {
      const steps = xs
        .slice(1)
        .map((x, i) => x - xs[i])
        .filter(Boolean)
        .sort((a, b) => a - b);
      const room = Math.max(event.x[1] - event.x[0], 20 * (steps[steps.length >> 1] ?? 0));
      chosen = event;
      if (groups) byId("group").value = event.group;
      zoomTo(event.x[0] - room, event.x[1] + room);
    },
  };
})();
