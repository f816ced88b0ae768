// The grid works without this script, a page load for each button. With it the form is sent in the background and
// redrawn in place, results follow what is typed, lines can be filtered, and leaving with unsaved changes asks first.
"use strict";

(() => {
  const saving = ["plan", "apply", "save", "save-next"];
  const typingPause = 600;
  const grid = () => document.getElementById("grid");
  let turn = 0; // an answer is dropped if the person has typed or pressed something since it was asked for
  let timer, typed = false, leaving = false, pressed = Promise.resolve();

  function filter() {
    const search = document.getElementById("filter"), flagged = document.getElementById("flagged");
    search.hidden = false;
    if (flagged) flagged.parentElement.hidden = false;
    const wanted = search.value.trim().toLowerCase();
    for (const line of grid().querySelectorAll(".mapping > tbody")) {
      const fits = line.dataset.names.toLowerCase().includes(wanted) && (!flagged?.checked || line.matches(".bad, .warn"));
      line.hidden = !fits && !line.matches(".open");
    }
  }

  function redraw(fresh, opened) {
    const { id, selectionStart, selectionEnd } = document.activeElement;
    const top = document.activeElement.getBoundingClientRect().top;
    fresh.querySelector("#filter").value = document.getElementById("filter").value;
    fresh.querySelector("#flagged")?.toggleAttribute("checked", document.getElementById("flagged")?.checked === true);
    grid().replaceWith(fresh);
    typed = false;
    filter();
    const focused = document.getElementById(id) ?? document.getElementById("origin");
    focused?.focus({ preventScroll: true });
    if (focused?.id === id) {
      if (typeof selectionStart === "number") focused.setSelectionRange(selectionStart, selectionEnd);
      if (id.startsWith("edit-")) scrollBy(0, focused.getBoundingClientRect().top - top);
    }
    if (opened) grid().querySelector(".editor")?.scrollIntoView({ block: "nearest" });
  }

  // update falls back on an ordinary page load, which shows why, if a button's answer is no grid.
  async function update(button) {
    clearTimeout(timer);
    const mine = ++turn;
    const body = new URLSearchParams(new FormData(grid(), button));
    let fresh = null;
    try {
      const answer = await fetch(grid().action, { method: "POST", body, signal: AbortSignal.timeout(30000) });
      fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById("grid");
      document.getElementById("offline").hidden = true;
    } catch {
      document.getElementById("offline").hidden = false;
      return;
    }
    await pressed; // a button that is replaced between press and release gets no click
    if (mine !== turn) return;
    if (fresh) {
      redraw(fresh, /^(open|add-line)/.test(button?.value ?? "") || document.activeElement.id === "function");
    } else if (button) {
      leaving = true;
      grid().requestSubmit(button);
    }
  }

  function onInput(event) {
    if (event.target.matches("#filter, #flagged")) return filter();
    if (!event.target.closest("#grid") || event.target.closest("#plan")) return;
    typed = true;
    turn++;
    clearTimeout(timer);
    if (event.target.matches("select")) update();
    else if (!event.isComposing) timer = setTimeout(update, typingPause);
  }

  document.addEventListener("input", onInput);
  document.addEventListener("compositionend", onInput);
  document.addEventListener("pointerdown", (event) => {
    if (!event.target.closest("button")) return;
    pressed = new Promise((released) => {
      for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(released), { once: true });
    });
  });
  document.addEventListener("submit", (event) => {
    if (event.target.matches('[action="/reopen"]')) leaving = true; // the changes come along
    if (event.target !== grid()) return;
    if (leaving || saving.includes(event.submitter?.value)) {
      clearTimeout(timer);
      turn++;
      leaving = true;
      return;
    }
    event.preventDefault();
    update(event.submitter);
  });
  document.addEventListener("restored", (event) => {
    if (event.target !== grid()) return;
    event.detail.addMissing();
    update();
  });
  addEventListener("pageshow", () => { leaving = false; });
  addEventListener("beforeunload", (event) => {
    if (!leaving && (typed || grid().dataset.changes !== "0")) event.preventDefault();
  });
  filter();
})();
