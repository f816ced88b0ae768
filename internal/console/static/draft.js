// The steps of a draft work without this script. It searches the list of tables, keeps its ticks over a reload, and shows
// that a form is waiting for a database.
"use strict";

function setUpPicker(form) {
  const rows = [...form.querySelectorAll("[data-table]")].map((item) => ({
    item, box: item.querySelector("input"), name: item.dataset.table.toLowerCase(),
  }));
  const filter = document.getElementById("filter");
  const onlyTicked = document.getElementById("only-ticked");
  const count = document.getElementById("ticked");
  const key = `ticks ${form.action}`;
  const version = form.elements.version.value;
  const ticked = () => rows.filter((row) => row.box.checked);

  function show() {
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const row of rows) row.item.hidden = !words.every((word) => row.name.includes(word)) || (onlyTicked.checked && !row.box.checked);
    const shown = rows.filter((row) => !row.item.hidden).length;
    form.querySelector(".picker").hidden = shown === 0;
    document.getElementById("no-match").hidden = shown > 0;
    count.textContent = count.dataset.text.replace("{ticked}", ticked().length).replace("{all}", rows.length).replace("{shown}", shown);
  }

  function remember() {
    show();
    sessionStorage.setItem(key, JSON.stringify({ version, names: ticked().map((row) => row.box.value) }));
  }

  for (const button of form.querySelectorAll("[data-tick]")) {
    button.addEventListener("click", () => {
      for (const row of rows) if (!row.item.hidden && !row.box.disabled) row.box.checked = button.dataset.tick === "true";
      remember();
    });
  }
  filter.addEventListener("input", show);
  filter.addEventListener("keydown", (event) => { if (event.key === "Enter") event.preventDefault(); });
  form.addEventListener("change", remember);
  form.addEventListener("restored", show);
  form.querySelector("[data-scripted]").hidden = false;

  const saved = JSON.parse(sessionStorage.getItem(key));
  if (saved?.version === version) {
    const names = new Set(saved.names);
    for (const row of rows) if (!row.box.disabled) row.box.checked = names.has(row.box.value);
  }
  show();
}

function setUpConnection(form) {
  const { engine, port } = form.elements;
  engine.addEventListener("change", () => {
    if (port.value === port.placeholder) port.value = "";
    port.placeholder = engine.selectedOptions[0].dataset.port;
  });
  form.addEventListener("input", () => document.getElementById("probe")?.remove()); // it was for other values
}

document.querySelectorAll("form[data-picker]").forEach(setUpPicker);
document.querySelectorAll("form[data-connection]").forEach(setUpConnection);
if (!document.querySelector(".steps")) { // a later draft starts at the same versions
  for (const key of Object.keys(sessionStorage)) if (key.startsWith("ticks ")) sessionStorage.removeItem(key);
}
addEventListener("submit", (event) => { if (!event.defaultPrevented) event.target.setAttribute("aria-busy", "true"); });
addEventListener("pageshow", () => document.querySelectorAll("[aria-busy]").forEach((form) => form.removeAttribute("aria-busy")));
