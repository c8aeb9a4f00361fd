// Offer the edits that can be made to a selection without the planner.

import { byId, stretch } from "./dom.js";
import { act } from "./server.js";
import { asSelection, on, state, update } from "./state.js";
import { wordToCorrect } from "./transcript.js";

export function applyToSelection(tool, args = {}) {
  if (!state.selection) return;
  act({ do: "apply", tool, args, selection: asSelection(state.selection) });
  if (byId("selection").contains(document.activeElement)) byId("wave").focus();
  update({ selection: null });
}

for (const button of document.querySelectorAll("[data-tool]")) button.onclick = () => applyToSelection(button.dataset.tool);

byId("replace").onsubmit = (event) => {
  event.preventDefault();
  const text = event.target.querySelector("input").value;
  // Enter submits with the first button, even while that one is hidden.
  if (event.submitter === byId("respell") || byId("say-instead").hidden) {
    act({ do: "correct", word: wordToCorrect().id, text });
    update({ selection: null });
  } else applyToSelection("replace_words", { new_words: text });
  event.target.reset();
};

on(["selection", "work", "scene"], () => {
  byId("selection").hidden = !state.selection;
  byId("selection-hint").hidden = Boolean(state.selection);
  byId("say-instead").hidden = !state.work?.tools.includes("replace_words");
  byId("respell").hidden = !wordToCorrect();
  byId("replace").hidden = byId("say-instead").hidden && byId("respell").hidden;
  if (state.selection) byId("selection-times").textContent = stretch(state.selection);
});
