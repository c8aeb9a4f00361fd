// Handle the keys that work anywhere on the page.

import { jump } from "./changes.js";
import { byId } from "./dom.js";
import { showSide, toggle } from "./player.js";
import { applyToSelection } from "./selection.js";
import { act } from "./server.js";
import { duration, on, state, update } from "./state.js";
import { select } from "./timeline.js";
import { fit, zoom } from "./zoom.js";

let start = 0; // where I was pressed, which outlasts the click that moves the playhead to the end

const KEYS = {
  " ": toggle,
  b: () => showSide(state.side === "after" ? "before" : "after"),
  n: () => jump(1),
  p: () => jump(-1),
  i: () => select((start = state.time), state.selection?.[1] > state.time ? state.selection[1] : duration()),
  o: () => {
    const from = state.selection?.[0] ?? start;
    select(from < state.time ? from : 0, state.time);
  },
  "+": () => zoom(2),
  "=": () => zoom(2),
  "-": () => zoom(1 / 2),
  0: fit,
  "/": () => byId("instruction").focus(),
  "?": () => byId("keys").showModal(),
  delete: () => applyToSelection("cut"),
  backspace: () => applyToSelection("cut"),
  escape: () => update({ selection: null, picked: null, error: null }),
};
const WITH_CONTROL = {
  z: (event) => act({ do: event.shiftKey ? "redo" : "undo" }),
  y: () => act({ do: "redo" }),
};
let cameByTab = false;

addEventListener("pointerdown", () => (cameByTab = false));

addEventListener("keydown", (event) => {
  const [key, target] = [event.key.toLowerCase(), event.target];
  cameByTab ||= key === "tab";
  if (!state.work || event.altKey || document.querySelector("dialog[open]")) return;
  if (target.matches("textarea, input:not([type]), [type=number]")) {
    if (key === "escape") byId("wave").focus();
    return;
  }
  // Space works a control for someone who tabs between them. After a click, it still plays.
  if (key === " " && cameByTab && target.matches("button, summary, [type=checkbox]")) return;
  const handle = (event.ctrlKey || event.metaKey ? WITH_CONTROL : KEYS)[key];
  if (!handle) return;
  event.preventDefault();
  handle(event);
});

byId("show-keys").onclick = KEYS["?"];
on(["work", "side"], () => (start = 0));
