// Send actions to the server, and keep the state in step with it.

import { state, update } from "./state.js";
import { carried, carriedTime } from "./timemap.js";

const BUSY_MS = 150;
const IDLE_MS = 2000;
const UNREACHABLE = "The editor is not running. Your work is saved: start it again, and open its new address.";
let revision = null;
let wake = () => {};
let isWanted = false;

export async function request(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// Return whether the server took the request. What comes of it arrives with a later view.
export async function post(address, body) {
  update({ error: null });
  try {
    await request(address, { method: "POST", body });
  } catch (error) {
    update({ error: error.message });
    return false;
  }
  isWanted = true;
  wake();
  return true;
}

let sent = Promise.resolve();
// Each action waits until the server has the one before it, so that they arrive in order.
export const act = (action) => (sent = sent.then(() => post("act", JSON.stringify(action))));

export async function follow() {
  for (;;) {
    isWanted = false;
    await catchUp().catch((error) => update({ error: error.message, job: null, waiting: [] }));
    if (isWanted) continue;
    await new Promise((resolve) => setTimeout((wake = resolve), state.job ? BUSY_MS : IDLE_MS));
  }
}

async function catchUp() {
  const progress = await (await request("progress")).json();
  if (state.error === UNREACHABLE) update({ error: null });
  if (progress.revision !== revision) {
    await show(await (await request("view")).json());
    revision = progress.revision;
  }
  if (progress.job || state.job) update({ job: progress.job, waiting: progress.waiting });
}

async function show(view) {
  const { work } = view;
  const isSame = Boolean(work) && work.name === state.work?.name;
  const changes = { view, work, error: view.error ?? state.error };
  if (!isSame || (work.has_scene && !state.scene)) {
    changes.scene = work?.has_scene ? await (await request("scene")).json() : null;
  }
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
