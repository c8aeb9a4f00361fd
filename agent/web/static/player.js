// Play either side. Each has a player of its own, so that switching is quick.

import { byId, clamp, clock } from "./dom.js";
import { duration, on, state, update } from "./state.js";
import { carried } from "./timemap.js";
import { reveal } from "./zoom.js";

const players = { before: byId("audio-before"), after: byId("audio-after") };
let isPlaying = false;
let frame = null;

export const playing = () => isPlaying;

export function seek(time) {
  update({ time: clamp(time, 0, duration()) });
  players[state.side].currentTime = state.time;
  reveal(state.time);
}

export function play() {
  if (state.time >= duration() - 0.01) seek(0);
  setPlaying(true);
}

export const pause = () => setPlaying(false);

export const toggle = () => (isPlaying ? pause() : play());

export function showSide(side) {
  if (side !== state.side) update({ ...carried(state, state.work, side), side, selection: null });
}

function setPlaying(value) {
  isPlaying = value;
  byId("play").ariaLabel = isPlaying ? "Pause" : "Play";
  byId("play").querySelector("use").setAttribute("href", isPlaying ? "#i-pause" : "#i-play");
  for (const [side, player] of Object.entries(players)) {
    // A request to play is rejected when a newer one overtakes it. Real failures arrive as error events.
    if (isPlaying && side === state.side) player.play().catch(() => {});
    else player.pause();
  }
  update({ time: state.time });
  cancelAnimationFrame(frame);
  if (isPlaying) frame = requestAnimationFrame(tick);
}

function load() {
  if (!state.work) return pause();
  for (const [side, player] of Object.entries(players)) {
    const address = `audio/${state.work[side].hash}`;
    if (player.getAttribute("src") !== address) player.src = address;
    byId(side).ariaPressed = side === state.side;
  }
  const player = players[state.side];
  if (Math.abs(player.currentTime - state.time) > (player.paused ? 0 : 0.25)) player.currentTime = state.time;
  byId("length").textContent = `/ ${clock(duration())}`;
  setPlaying(isPlaying);
}

function tick() {
  frame = requestAnimationFrame(tick);
  const player = players[state.side];
  if (!player.readyState) return;
  const wasShown = state.time >= state.shown[0] && state.time <= state.shown[1];
  update({ time: player.currentTime });
  if (wasShown) reveal(state.time, 0.02);
}

for (const [side, player] of Object.entries(players)) {
  byId(side).onclick = () => showSide(side);
  player.onended = pause;
  player.onerror = () => {
    if (isPlaying && side === state.side) update({ error: `The browser cannot play this: ${player.error.message}` });
  };
}
byId("play").onclick = toggle;
on(["work", "side"], load);
on(["time"], () => (byId("now").textContent = clock(state.time)));
