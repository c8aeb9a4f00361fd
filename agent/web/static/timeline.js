// Move the playhead, select and zoom on the waveform, with a pointer or with keys.

import { byId, clamp, clock } from "./dom.js";
import { seek } from "./player.js";
import { duration, on, state, update } from "./state.js";
import { showFrom, shownWidth, zoom } from "./zoom.js";

const DRAG_PX = 4;
const SCROLL_MS = 50; // A drag past the edge scrolls this often, by as much as it is past.
const canvas = byId("wave");

export const leftOf = (time) => `${(100 * (time - state.shown[0])) / shownWidth()}%`;

export function timeAt(event) {
  const box = canvas.getBoundingClientRect();
  return clamp(state.shown[0] + ((event.clientX - box.left) / box.width) * shownWidth(), 0, duration());
}

export function select(one, other) {
  update({ selection: one === other ? null : [Math.min(one, other), Math.max(one, other)], picked: null });
}

canvas.onpointerdown = (down) => {
  if (down.button) return;
  const from = timeAt(down);
  let isDrag = false;
  canvas.setPointerCapture(down.pointerId);
  let pointer = down;
  canvas.onpointermove = (move) => {
    isDrag ||= Math.abs((pointer = move).clientX - down.clientX) > DRAG_PX;
    if (isDrag) select(from, timeAt(move));
  };
  const scrolling = setInterval(() => {
    const past = timeAt(pointer) - clamp(timeAt(pointer), ...state.shown);
    if (!isDrag || !past) return;
    showFrom(state.shown[0] + past);
    select(from, clamp(timeAt(pointer), ...state.shown));
  }, SCROLL_MS);
  canvas.onpointerup = () => {
    if (!isDrag) select(from, from);
    seek(state.selection?.[0] ?? from);
  };
  canvas.onlostpointercapture = () => {
    clearInterval(scrolling);
    canvas.onpointermove = canvas.onpointerup = null;
  };
};

canvas.onwheel = (event) => {
  const sideways = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(-event.deltaY / 200), timeAt(event));
  else if (sideways) showFrom(state.shown[0] + (sideways / canvas.clientWidth) * shownWidth());
  else return;
  event.preventDefault();
};

canvas.onkeydown = (event) => {
  const step = shownWidth() / 100;
  const moves = { ArrowLeft: -step, ArrowRight: step, PageUp: -10 * step, PageDown: 10 * step, Home: -Infinity, End: Infinity };
  if (!(event.key in moves) || event.altKey) return;
  event.preventDefault();
  const fixedEnd = state.selection?.includes(state.time) ? state.selection.find((end) => end !== state.time) : state.time;
  seek(state.time + moves[event.key]);
  if (event.shiftKey) select(fixedEnd, state.time);
};

on(["time", "shown"], () => {
  if (!state.work) return;
  byId("playhead").style.left = leftOf(state.time);
  canvas.ariaValueMax = duration().toFixed(2);
  canvas.ariaValueNow = state.time.toFixed(2);
  canvas.ariaValueText = clock(state.time, 1);
});

on(["selection", "shown"], () => {
  const box = byId("selected");
  box.hidden = !state.selection;
  if (!state.selection) return;
  box.style.left = leftOf(state.selection[0]);
  box.style.right = `calc(100% - ${leftOf(state.selection[1])})`;
});
