// Keeps what was typed into any form across a change of language, a new sign-in and a reload. Each POST carries the
// page's fields, and the server hands them back once (typed.go), so nothing is left in the browser's storage.
// Password fields are never kept, nor is the confirmation of a plan.
"use strict";

// reopenPage loads the page again with what was typed, in another language if one is given.
const reopenPage = (() => {
  const maxFormLength = 1000000; // the server refuses a form of more than 1 MiB
  const page = document.body.dataset;
  const keepable = "input[name]:not([type=password], [type=file]), select[name], textarea[name]";
  const notKept = "#plan *, [name=plan], [name=typed], [name=typist]";
  const isTick = (field) => field.type === "checkbox" || field.type === "radio";
  const fieldsOf = (form) => [...form.querySelectorAll(keepable)].filter((field) => !field.matches(notKept));

  // forms returns those that one can type into, by a name that a page has in either language.
  function forms() {
    const named = new Map();
    for (const form of document.querySelectorAll("main form")) {
      if (fieldsOf(form).every((field) => field.type === "hidden")) continue;
      let name = form.method + new URL(form.getAttribute("action") ?? "", location.href).pathname;
      while (named.has(name)) name += "+";
      named.set(name, form);
    }
    return named;
  }

  function addHidden(form, name, value) {
    return form.appendChild(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }

  function attach(form) {
    form.querySelectorAll("[name=typed], [name=typist]").forEach((earlier) => earlier.remove());
    const save = (field) => ({
      name: field.name, value: field.value, type: field.type, checked: isTick(field) ? field.checked : undefined,
    });
    const typed = [...forms()].map(([name, form]) => [name, fieldsOf(form).map(save)]);
    if (typed.length === 0) return;
    const added = [addHidden(form, "typed", JSON.stringify(typed)), addHidden(form, "typist", page.user)];
    if (new URLSearchParams(new FormData(form)).toString().length > maxFormLength) added.forEach((field) => field.remove());
  }

  // restore fills in a form. Its event "restored" offers to add, as hidden ones, the visible fields that the form lacks.
  function restore(form, saved) {
    const free = Map.groupBy(fieldsOf(form), (field) => field.name);
    const missing = [];
    for (const { name, value, type, checked } of saved) {
      const namesakes = free.get(name) ?? [];
      const field = checked === undefined ? namesakes.shift() : namesakes.find((tick) => tick.value === value);
      if (!field && type === "hidden") {
        addHidden(form, name, value); // such as the revision from which a conflict began
      } else if (!field) {
        if (checked !== false) missing.push([name, value]);
      } else if (isTick(field)) {
        field.checked = checked;
      } else if (!field.options || [...field.options].some((option) => option.value === value)) {
        field.value = value;
      }
    }
    const addMissing = () => missing.forEach(([name, value]) => addHidden(form, name, value));
    form.dispatchEvent(new CustomEvent("restored", { bubbles: true, detail: { addMissing } }));
  }

  function reopen(language = "") {
    const form = document.body.appendChild(Object.assign(document.createElement("form"), { method: "post", action: "/reopen" }));
    addHidden(form, "to", language);
    form.requestSubmit();
  }

  // On the window, this runs after the listeners that may cancel the event.
  addEventListener("submit", (event) => {
    if (!event.defaultPrevented && event.target.method === "post") attach(event.target);
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest("header a[lang]");
    if (!link || forms().size === 0) return;
    event.preventDefault();
    reopen(new URL(link.href).searchParams.get("to"));
  });
  document.addEventListener("DOMContentLoaded", () => { // the other scripts have run by then
    const named = forms();
    for (const [name, saved] of JSON.parse(page.typed || "[]")) {
      if (named.has(name)) restore(named.get(name), saved);
    }
  });
  if (page.here) history.replaceState(null, "", page.here); // a reload then sends no form again
  return reopen;
})();
