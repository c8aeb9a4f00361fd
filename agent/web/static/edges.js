// Drag the edges of the place that is picked in the list of steps.

import { byId, clamp, clock } from "./dom.js";
import { seek, showSide } from "./player.js";
import { act } from "./server.js";
import { asSelection, duration, on, state, update } from "./state.js";
import { leftOf, timeAt } from "./timeline.js";
import { placeOn } from "./timemap.js";
import { frame } from "./zoom.js";

const SHORTEST_S = 0.01;
const KEY_STEP_S = 0.02;
const KEY_PAUSE_MS = 500; // Several presses of a key make one change.
const handles = [byId("edge-start"), byId("edge-end")];
let span = null;
let timer = null;
let pending = null; // a move by keys that has not been sent yet

const hull = (spans) => [spans[0][0], spans.at(-1)[1]];

export function pick(step, number) {
  const place = step.places[number];
  if (step.new_words || !place[state.side].length) showSide(place.before.length ? "before" : "after");
  update({ picked: { step: step.id, number }, selection: null });
  const spans = placeOn(state.work, place, state.side);
  if (!spans.length) return;
  frame(hull(spans));
  seek(spans[0][0]);
  if (span) handles[0].focus();
}

function find() {
  sendPending();
  const step = state.work?.steps.find((each) => each.id === state.picked?.step);
  const place = step?.can_choose && step.heard && step.places[state.picked.number];
  const isNewSpeech = step?.new_words && state.side === "after"; // Its edges are those of the words that it replaced.
  span = place?.on && !isNewSpeech && place[state.side].length ? hull(place[state.side]) : null;
  draw();
}

function draw() {
  handles.forEach((handle, end) => {
    handle.hidden = !span || span[end] < state.shown[0] || span[end] > state.shown[1] + 1e-6;
    if (!span) return;
    handle.style.left = leftOf(span[end]);
    handle.ariaValueMax = duration().toFixed(2);
    handle.ariaValueNow = span[end].toFixed(2);
    handle.ariaValueText = clock(span[end]);
  });
}

function moveEdge(end, time) {
  span[end] = end ? clamp(time, span[0] + SHORTEST_S, duration()) : clamp(time, 0, span[1] - SHORTEST_S);
  draw();
}

const moved = () => ({ do: "move", step: state.picked.step, place: state.picked.number, selection: asSelection(span) });

function sendPending() {
  clearTimeout(timer);
  if (pending) act(pending);
  pending = null;
}

handles.forEach((handle, end) => {
  handle.onpointerdown = (down) => {
    const was = span[end];
    handle.setPointerCapture(down.pointerId);
    handle.onpointermove = (move) => moveEdge(end, timeAt(move));
    handle.onlostpointercapture = () => {
      handle.onpointermove = null;
      if (span && span[end] !== was) act(moved());
    };
  };
  handle.onkeydown = (event) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    moveEdge(end, span[end] + direction * KEY_STEP_S * (event.shiftKey ? 10 : 1));
    clearTimeout(timer);
    [pending, timer] = [moved(), setTimeout(sendPending, KEY_PAUSE_MS)];
  };
});
on(["work", "side", "picked"], find);
on(["shown"], draw);
addEventListener("keydown", ({ key }) => ["ArrowLeft", "ArrowRight", "Shift"].includes(key) || sendPending(), true);
