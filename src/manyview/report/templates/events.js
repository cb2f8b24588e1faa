// The list of events. Opening one shows its sensors, picture or sound, and choosing it zooms the timeline there.

document.querySelectorAll("#events > li").forEach((item, index) => {
  const [event, details, summary] = [data.events[index], item.firstElementChild, item.querySelector("summary")];
  item.append(markButtons(() => [event], summary.querySelector("b").textContent) ?? "");
  if (!event.x) return;

  const fill = () => {
    if (details.children.length > 1) return;
    const charts = event.charts ?? data.rows.find((row) => row.at === event.peak)?.charts;
    const rows = make(
      "button",
      { class: "link action", onclick: () => rowList.showEvent(event) },
      `Show its ${data.unit}s`,
    );
    const note = data.isTraced && !charts && make("p", { class: "hint" }, "This page holds no sensors for this event.");
    details.append(make("div", {}, mediaOf(event.peak), bandCharts(charts, event.x), note, rows));
  };
  details.addEventListener("toggle", fill);
  summary.addEventListener("click", () => details.open || timeline.choose(event));
  event.reveal = () => {
    [item.hidden, details.open] = [false, true];
    timeline.choose(event);
    summary.focus();
  };
  details.open = index === 0;
});
