// Choose the stretch of time that the waveform shows.

import { byId, clamp } from "./dom.js";
import { duration, on, state, update } from "./state.js";

const NARROWEST_S = 0.2;
const scroll = byId("scroll");

export const shownWidth = () => state.shown[1] - state.shown[0];

export function showFrom(start, width = shownWidth()) {
  const fitting = Math.min(duration(), Math.max(NARROWEST_S, width));
  const first = clamp(start, 0, duration() - fitting);
  update({ shown: [first, first + fitting] });
}

export function zoom(factor, around = clamp(state.time, ...state.shown)) {
  const width = Math.max(NARROWEST_S, shownWidth() / factor);
  showFrom(around - ((around - state.shown[0]) * width) / shownWidth(), width);
}

export const fit = () => showFrom(0, duration());

// Scroll to a moment that is out of sight, and put it at that share of the width.
export function reveal(time, share = 0.3) {
  if (time < state.shown[0] || time > state.shown[1]) showFrom(time - share * shownWidth());
}

export function revealAll([start, end]) {
  if (start >= state.shown[0] && end <= state.shown[1]) return;
  const width = Math.max(shownWidth(), (end - start) * 1.2);
  showFrom((start + end - width) / 2, width);
}

// Show a span so that its edges can be told apart.
export function frame([start, end]) {
  const width = Math.max(4, (end - start) * 3);
  const isPlain = start >= state.shown[0] && end <= state.shown[1] && shownWidth() < width * 5;
  if (!isPlain) showFrom((start + end - width) / 2, width);
}

on(["shown"], () => {
  if (!state.work) return;
  scroll.max = duration() - shownWidth();
  scroll.value = state.shown[0];
  scroll.disabled = scroll.max < 0.001;
  scroll.style.setProperty("--thumb", `max(28px, ${(100 * shownWidth()) / duration()}%)`);
});
scroll.oninput = () => showFrom(scroll.valueAsNumber);
// The browser's own step is a hundredth of the whole, which zoomed in is many screens.
scroll.onkeydown = (event) => {
  const screens = { ArrowLeft: -0.1, ArrowRight: 0.1, PageUp: -0.9, PageDown: 0.9 }[event.key];
  if (!screens) return;
  event.preventDefault();
  showFrom(state.shown[0] + screens * shownWidth());
};
byId("zoom-in").onclick = () => zoom(2);
byId("zoom-out").onclick = () => zoom(1 / 2);
byId("zoom-fit").onclick = fit;
