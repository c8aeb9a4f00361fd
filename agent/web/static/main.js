// Start the page, and keep its header and its error message up to date.

import "./conversation.js";
import "./details.js";
import "./exporting.js";
import "./files.js";
import "./jobs.js";
import "./keys.js";
import "./picture.js";
import "./search.js";
import "./transcript.js";
import "./steps.js";
import { badge, byId, element, withClocks } from "./dom.js";
import { act, follow } from "./server.js";
import { on, state, update } from "./state.js";

on(["work"], () => {
  const { work } = state;
  byId("start").hidden = Boolean(work);
  byId("editor").hidden = byId("tools").hidden = !work;
  document.title = byId("title").textContent = work?.title ?? "Audio editor";
  const isEdited = work?.steps.some((step) => step.on) || (work && work.status !== "verified");
  byId("status").replaceChildren(isEdited ? badge(work.status) : "");
  byId("notes").replaceChildren(...(work?.notes ?? []).map((note) => element("li", { dir: "auto" }, withClocks(note))));
  byId("undo").disabled = !work?.can_undo;
  byId("redo").disabled = !work?.can_redo;
});

on(["error"], () => {
  byId("error").hidden = !state.error;
  byId("error").firstElementChild.textContent = withClocks(state.error ?? "");
});

byId("error").querySelector("button").onclick = () => update({ error: null });
byId("undo").onclick = () => act({ do: "undo" });
byId("redo").onclick = () => act({ do: "redo" });
follow();
