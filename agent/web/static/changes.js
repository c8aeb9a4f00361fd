// Jump from one change to the next.

import { byId } from "./dom.js";
import { playing, seek } from "./player.js";
import { on, state } from "./state.js";
import { placeOn } from "./timemap.js";

const LEAD_S = 0.5; // While playing, a change is heard with what leads up to it.
let starts = [];

export function jump(direction) {
  if (!starts.length) return;
  const lead = playing() ? LEAD_S : 0;
  const next = starts.find((start) => start > state.time + lead + 0.001) ?? starts[0];
  const previous = starts.findLast((start) => start < state.time - lead - 0.001) ?? starts.at(-1);
  seek((direction > 0 ? next : previous) - lead);
}

on(["work", "side"], () => {
  if (!state.work) return;
  const places = state.work.steps.filter((step) => step.heard).flatMap((step) => step.places.filter((place) => place.on));
  starts = places.flatMap((place) => placeOn(state.work, place, state.side).slice(0, 1).map(([start]) => start));
  starts.sort((a, b) => a - b);
  byId("changes").textContent = `${starts.length || "No"} ${starts.length === 1 ? "change" : "changes"}`;
  byId("previous").disabled = byId("next").disabled = !starts.length;
});
byId("previous").onclick = () => jump(-1);
byId("next").onclick = () => jump(1);
