// The listed rows: to search, filter and sort, as cards or as a table.

const rowList = (() => {
  const [PAGE, CARD_CELLS] = [25, 14];
  const collator = new Intl.Collator("en", { numeric: true });
  const isPressed = (id) => byId(id)?.getAttribute("aria-pressed") === "true";
  let [matching, shown, scope] = [[], 0, null];

  data.rows.forEach((row, rank) => (row.rank = rank));
  // A table that is wider than the page starts with the columns that are most often wrong.
  const tableColumns = [...data.columns.keys()];
  if (tableColumns.length > 8) {
    const tally = tableColumns.map(() => 0);
    data.rows.forEach((row) => row.wrong?.forEach((i) => tally[i]++));
    tableColumns.sort((a, b) => tally[b] - tally[a]);
  }
  // A column has one width in all cards, so that the eye finds it again.
  const isWide = data.columns.map((_, i) => data.rows.slice(0, 2 * PAGE).some((row) => row.cells?.[i]?.length > 16));

  function isMatch(row, words) {
    const [cause, mark] = [byId("cause").value, byId("marked")?.value];
    if ((scope && !scope.holds(row)) || (cause && !row.causes?.includes(Number(cause)))) return false;
    if (mark && mark !== (row.mark ?? "none")) return false;
    if (words.length)
      row.text ??= [row.id, row.time, row.label, row.reason, row.cells?.join("\n")].join("\n").toLowerCase();
    return words.every((word) => row.text.includes(word));
  }

  /** A column's numbers come first and in order, whether with a decimal point or comma; then words; then blanks. */
  function sorted(rows) {
    const by = byId("sort").value;
    const sign = isPressed("reverse") ? -1 : 1;
    const cellOf =
      { score: (row) => row.rank, at: (row) => row.point[0], id: (row) => row.id }[by] ??
      ((row) => row.cells?.[by] ?? "");
    const cells = rows.map((row) => String(cellOf(row)).trim());
    const commaIsDecimal = cells.some((cell) => /^[^.,]*,(\d{1,2}|\d{4,})$|\..*,/.test(cell));
    const plain = (cell) => (commaIsDecimal ? cell.replaceAll(".", "").replace(",", ".") : cell.replaceAll(",", ""));
    const keyed = rows.map((row, i) => {
      const number = Number(plain(cells[i]).replace(/^[$€£]|\s*[$€£%]$/g, ""));
      return { row, cell: cells[i], number, kind: cells[i] === "" ? 2 : Number(Number.isNaN(number)) };
    });
    keyed.sort((a, b) => a.kind - b.kind || sign * (a.kind ? collator.compare(a.cell, b.cell) : a.number - b.number));
    return keyed.map(({ row }) => row);
  }

  function cellGrid(row, most) {
    const wrong = new Set(row.wrong);
    let spare = most - wrong.size;
    const places = [...row.cells.keys()].filter((i) => wrong.has(i) || spare-- > 0);
    return make(
      "dl",
      { class: "cells" },
      places.map((i) =>
        make(
          "div",
          { class: `${wrong.has(i) ? "wrong" : ""} ${row.cells[i].length > 40 ? "long" : isWide[i] ? "wide" : ""}` },
          make("dt", {}, data.columns[i]),
          make("dd", { dir: "auto" }, row.cells[i]),
        ),
      ),
    );
  }

  function cardCells(row) {
    if (!row.cells?.length) return [];
    const few = innerWidth < 640 ? 6 : CARD_CELLS;
    if (row.cells.length <= few + 2) return [cellGrid(row, Infinity)];
    const title = `Show all ${count(row.cells.length)} cells`;
    const toggle = ({ target }) => {
      const opens = target.textContent === title;
      target.previousSibling.replaceWith(cellGrid(row, opens ? Infinity : few));
      target.textContent = opens ? "Show fewer" : title;
    };
    return [cellGrid(row, few), make("button", { class: "link action", onclick: toggle }, title)];
  }

  function card(row) {
    const head = make(
      "div",
      { class: "head" },
      make("h3", {}, row.id),
      make("span", { class: "muted" }, [row.time, row.label && `labelled ${row.label}`].filter(Boolean).join(" · ")),
      (row.tags ?? []).map((tag) => make("span", { class: "tag" }, tag)),
      make("span", { class: "score" }, make("b", {}, row.score), ` ${row.odds ?? ""}`),
      markButtons(() => [row], row.id),
    );
    const reasons = make(
      "ul",
      { class: "reasons" },
      (row.reason?.split(" | ") ?? []).map((part) => make("li", {}, part)),
    );
    const charts = bandCharts(row.charts, [row.point[0], row.point[0]]);
    return make("li", {}, head, reasons, mediaOf(row.at), charts, cardCells(row));
  }

  function tableRow(row) {
    const cell = (i) => make("td", { class: row.wrong?.includes(i) ? "wrong" : undefined }, row.cells?.[i]);
    return make(
      "tr",
      { title: row.reason },
      make("th", { scope: "row" }, row.id),
      make("td", {}, row.score),
      data.marks &&
        make(
          "td",
          {},
          markButtons(() => [row], row.id),
        ),
      tableColumns.map(cell),
    );
  }

  function emptyTable() {
    const heading = (name, by) => {
      const isSorted = byId("sort").value === by;
      const sort = () => {
        byId("reverse").setAttribute("aria-pressed", isSorted && !isPressed("reverse"));
        byId("sort").value = by;
        refresh();
        byId("table").querySelector("[aria-sort] button").focus();
      };
      const order = isPressed("reverse") !== (by === "score") ? "descending" : "ascending";
      return make(
        "th",
        { "aria-sort": isSorted ? order : undefined },
        make("button", { class: "link", onclick: sort }, name),
      );
    };
    const headings = [heading("id", "id"), heading("score", "score"), data.marks && make("th", {}, "mark")];
    return make(
      "table",
      {},
      make(
        "thead",
        {},
        make(
          "tr",
          {},
          headings,
          tableColumns.map((i) => heading(data.columns[i], String(i))),
        ),
      ),
      make("tbody"),
    );
  }

  /** Add a page of rows, or more, and return the first. */
  function showMore(size = isPressed("as-table") ? 4 * PAGE : PAGE) {
    const elements = matching.slice(shown, shown + size).map(isPressed("as-table") ? tableRow : card);
    (isPressed("as-table") ? byId("table").querySelector("tbody") : byId("rows")).append(...elements);
    shown += elements.length;
    byId("more").hidden = shown === matching.length;
    const all = counted(data.rows.length, data.unit);
    const some = matching.length < data.rows.length ? `${count(matching.length)} of ${all}` : all;
    byId("count").textContent =
      `${some}${scope?.name ?? ""}${shown < matching.length ? `; the first ${count(shown)} are shown` : ""}`;
    return elements[0];
  }

  function refresh() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    [matching, shown] = [sorted(data.rows.filter((row) => isMatch(row, words))), 0];
    byId("rows").replaceChildren();
    byId("table").replaceChildren(isPressed("as-table") ? emptyTable() : "");
    byId("table").hidden = !isPressed("as-table");
    byId("show-all").hidden = !(scope || words.length || byId("cause").value || byId("marked")?.value);
    showMore();
    showMarks();
  }

  /** Drop all filters but a cause or a scope, and go to the list. */
  function filter(cause = "", newScope = null) {
    for (const id of ["search", "marked"]) if (byId(id)) byId(id).value = "";
    [byId("cause").value, scope] = [cause, newScope];
    refresh();
    byId("rows-section").querySelector("h2").focus({ preventScroll: true });
    byId("rows-section").scrollIntoView();
  }

  document.querySelectorAll("#causes b").forEach((name, value) => {
    byId("cause").append(make("option", { value }, name.textContent));
    name.replaceChildren(make("button", { class: "link", onclick: () => filter(String(value)) }, name.textContent));
  });
  data.columns.forEach((name, value) => byId("sort").append(make("option", { value }, `By ${name}`)));
  for (const id of ["search", "cause", "marked", "sort"]) byId(id)?.addEventListener("input", refresh);
  for (const id of ["reverse", "as-table"]) {
    byId(id)?.addEventListener("click", () => {
      byId(id).setAttribute("aria-pressed", !isPressed(id));
      refresh();
    });
  }
  byId("more").addEventListener("click", () => {
    // Each press shows twice as many, so that the end of a long list is a few presses away.
    const first = showMore(Math.min(shown, 40 * PAGE));
    first.tabIndex = -1;
    first.focus({ preventScroll: true });
  });
  byId("show-all").addEventListener("click", () => filter());
  byId("mark-all")?.append(markButtons(() => matching, `all the ${data.unit}s that match`));
  refresh();

  return {
    showOnly: (row) => filter("", { name: "", holds: (other) => other === row }),
    showEvent: (event) =>
      filter("", {
        name: `, in event ${event.saved.event}`,
        holds: ({ at, point }) => event.first <= at && at <= event.last && point[2] === event.group,
      }),
  };
})();
