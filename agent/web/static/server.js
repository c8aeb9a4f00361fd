// Send actions to the server, and keep the state in step with it.

import { state, update } from "./state.js";
import { carried, carriedTime, moment } from "./timemap.js";

const BUSY_MS = 150;
const LISTENING_MS = 500;
const IDLE_MS = 2000;
const UNREACHABLE = "The editor is not running. Your work is saved: start it again, and open its new address.";
let [revision, sceneRevision] = [null, null];
let wake = () => {};
let isWanted = false;

export async function request(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// Return the response, or false if the server refused. What comes of an action arrives with a later view.
export async function post(address, body) {
  update({ error: null });
  const response = await request(address, { method: "POST", body }).catch((error) => update({ error: error.message }));
  if (!response) return false;
  isWanted = true;
  wake();
  return response;
}

let sent = Promise.resolve();
// Each action waits until the server has the one before it, so that they arrive in order.
export const act = (action) => (sent = sent.then(() => post("act", JSON.stringify(action))));

export async function follow() {
  for (;;) {
    isWanted = false;
    await catchUp().catch((error) => update({ error: error.message, job: null, waiting: [], listening: null }));
    if (isWanted) continue;
    await new Promise((resolve) => setTimeout((wake = resolve), state.job ? BUSY_MS : state.listening ? LISTENING_MS : IDLE_MS));
  }
}

async function catchUp() {
  const shownFrom = state.work ? moment(state.work, state.shown[0], state.side, "before") : 0;
  const progress = await (await request(`progress?shown_s=${Math.floor(shownFrom)}`)).json();
  if (state.error === UNREACHABLE) update({ error: null });
  if (progress.revision !== revision) await show(await (await request("view")).json());
  else if (state.work && progress.scene_revision !== sceneRevision) update({ scene: (await sceneOf(state.work)) ?? state.scene });
  [revision, sceneRevision] = [progress.revision, progress.scene_revision];
  if (progress.job || state.job) update({ job: progress.job, waiting: progress.waiting });
  if (progress.listening || state.listening) update({ listening: progress.listening });
}

// Return nothing if the server has gone on to another version. The next view then brings its scene.
async function sceneOf(work) {
  try {
    const scene = await (await request("scene")).json();
    return scene.audio === work.after.hash ? scene : null;
  } catch (error) {
    if (error.message !== "Not Found") update({ error: error.message }); // That only means that the work was closed.
    return null;
  }
}

async function show(view) {
  const { work } = view;
  const scene = work && (await sceneOf(work));
  const isSame = Boolean(work) && work.name === state.work?.name;
  const changes = { view, work, scene, error: view.error ?? state.error };
  if (!isSame) {
    Object.assign(changes, { side: "after", time: 0, shown: [0, work?.after.seconds ?? 1], selection: null, picked: null }, leftAt(work));
  } else if (work.after.hash !== state.work.after.hash) {
    // Someone who is dragging the edges of a cut stays where the cut can be seen.
    const side = state.picked ? state.side : "after";
    // A selection that was made while the edit ran keeps its content.
    const ends = state.selection?.map((time) => carriedTime(state, time, work, side)).sort((a, b) => a - b);
    Object.assign(changes, carried(state, work, side), { side, selection: ends?.[0] < ends?.[1] ? ends : null });
  }
  update(changes);
}

// A reload comes back to the same place, if the audio is still the same.
function leftAt(work) {
  const { hash, ...place } = JSON.parse(sessionStorage.getItem("place")) ?? {};
  return work && hash === work.after.hash ? place : {};
}

addEventListener("pagehide", () => {
  const { work, side, time, shown } = state;
  if (work) sessionStorage.setItem("place", JSON.stringify({ hash: work.after.hash, side, time, shown }));
});
