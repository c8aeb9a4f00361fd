// Build elements. Text is always appended as text, so nothing that a user or a model wrote can become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function badge(standing) {
  const made = element("span", { className: "badge" }, standing);
  made.dataset.is = standing;
  return made;
}

export function clock(seconds, decimals = 2) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export const stretch = ([start, end]) => `${clock(start)}–${clock(end)}`;

// The tools write times in seconds, as in "3298.00-3299.50 s" or "at 12.0 s". A length under a minute stays as it is.
export const withClocks = (text) =>
  text
    .replace(/(?<![\d.])(\d+\.\d\d)-(\d+\.\d\d) s\b/g, (_, start, end) => stretch([Number(start), Number(end)]))
    .replace(/(\bat )?(?<![\d.-])(\d+(?:\.(\d+))?) s\b/g, (all, at = "", seconds, decimals = "") => (at || seconds >= 60 ? at + clock(Number(seconds), decimals.length) : all));

export const percent = (share) => `${Math.floor(100 * share)}%`;

export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
