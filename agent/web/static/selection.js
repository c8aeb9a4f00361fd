// Offer the edits that can be made to a selection without the planner.

import { byId, stretch } from "./dom.js";
import { act } from "./server.js";
import { asSelection, on, state, update } from "./state.js";

export function applyToSelection(tool, args = {}) {
  if (!state.selection) return;
  act({ do: "apply", tool, args, selection: asSelection(state.selection) });
  if (byId("selection").contains(document.activeElement)) byId("wave").focus();
  update({ selection: null });
}

for (const button of document.querySelectorAll("[data-tool]")) button.onclick = () => applyToSelection(button.dataset.tool);

byId("replace").onsubmit = (event) => {
  event.preventDefault();
  applyToSelection("replace_words", { new_words: event.target.querySelector("input").value });
  event.target.reset();
};

on(["selection", "work"], () => {
  byId("selection").hidden = !state.selection;
  byId("selection-hint").hidden = Boolean(state.selection);
  byId("replace").hidden = !state.work?.tools.includes("replace_words");
  if (state.selection) byId("selection-times").textContent = stretch(state.selection);
});
