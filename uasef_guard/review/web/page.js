// A key presses the first control that names it in data-key. No single key resolves a ticket.
addEventListener("keydown", (event) => {
  const target = event.target;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    return document.getElementById("send")?.click();
  }
  if (event.key === "Escape") return target.blur?.();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("textarea, select, input:not([type=radio])")) return;

  const rows = [...document.querySelectorAll("a.ticket")];
  const step = { j: 1, k: -1 }[event.key];
  if (step && rows.length) return rows[Math.max(0, rows.indexOf(target) + step)]?.focus();

  const selector = `[data-key="${CSS.escape(event.key)}"]`;
  const control = target.closest("fieldset")?.querySelector(selector) ?? document.querySelector(selector);
  if (!control || event.repeat) return;
  event.preventDefault();
  control.click();
  (document.getElementById(control.dataset.opens) ?? control).focus();
});
