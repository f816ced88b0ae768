// Marks a plan as out of date while its form differs from what was planned. The server refuses such a plan too.
"use strict";

{
  const form = document.querySelector("form[data-plan]");
  const planned = (field) => field.type !== "hidden" && !field.matches("[name=accept], [data-unplanned]");
  // A field's default is what the server planned, even where the browser has restored other text.
  const edited = (field) => {
    if (field.options) {
      const planned = [...field.options].findLastIndex((option) => option.defaultSelected);
      return field.selectedIndex !== Math.max(planned, 0) && field.options.length > 0;
    }
    if (field.type === "checkbox" || field.type === "radio") return field.checked !== field.defaultChecked;
    return field.value !== field.defaultValue;
  };
  const mark = () => {
    const stale = [...form.querySelectorAll("input[name], textarea[name], select[name]")].filter(planned).some(edited);
    document.getElementById("plan-stale").hidden = !stale;
    document.getElementById("plan").classList.toggle("outdated", stale);
    form.querySelector("button[value=apply]").disabled = stale;
  };
  form?.addEventListener("input", mark);
  form?.addEventListener("change", mark);
  if (form) addEventListener("pageshow", mark);
}
