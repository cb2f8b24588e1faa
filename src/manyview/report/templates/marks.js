// The reviewer's marks, and the file that `manyview update --marks` takes. A row or an event holds its own `mark`.

const MARK_NAMES = { harmless: "Harmless", fault: "Real fault" };
const markedBy = new WeakMap();
let hasUnsavedMarks = false;

/** Return two buttons that mark what `owners` returns. Pressing one again takes the mark back. */
function markButtons(owners, name) {
  if (!data.marks) return null;
  const buttons = Object.entries(MARK_NAMES).map(([mark, title]) => {
    const toggle = () => setMarks(owners(), allHave(owners(), mark) ? undefined : mark);
    const button = make("button", { value: mark, "aria-pressed": allHave(owners(), mark), onclick: toggle }, title);
    markedBy.set(button, owners);
    return button;
  });
  return make("span", { class: "mark buttons", role: "group", "aria-label": `Mark ${name}` }, buttons);
}

const allHave = (owners, mark) => owners.length > 0 && owners.every((owner) => owner.mark === mark);

function setMarks(owners, mark) {
  owners.forEach((owner) => (owner.mark = mark));
  hasUnsavedMarks = true;
  showMarks();
}

function showMarks() {
  if (!data.marks) return;
  for (const button of document.querySelectorAll(".mark button")) {
    button.setAttribute("aria-pressed", allHave(markedBy.get(button)(), button.value));
  }
  const tally = (mark) => [...data.rows, ...data.events].filter((owner) => owner.mark === mark).length;
  const [harmless, faults] = [tally("harmless"), tally("fault")];
  byId("marks").hidden = !(harmless + faults);
  byId("tally").textContent =
    `${count(harmless)} harmless, ${counted(faults, "real fault")}${hasUnsavedMarks ? "" : ": saved"}`;
}

function saveMarks() {
  const rows = data.rows.filter((row) => row.mark).map(({ id, mark, key }) => ({ id, mark, key }));
  const events = data.events.filter((event) => event.mark).map(({ saved, mark }) => ({ ...saved, mark }));
  const text = JSON.stringify({ ...data.marks.start, rows, events }, null, 1);
  const href = URL.createObjectURL(new Blob([text, "\n"], { type: "application/json" }));
  make("a", { href, download: data.marks.name }).click();
  hasUnsavedMarks = false;
  showMarks();
}

if (data.marks) {
  byId("save").addEventListener("click", saveMarks);
  addEventListener("beforeunload", (event) => hasUnsavedMarks && !byId("marks").hidden && event.preventDefault());
}
