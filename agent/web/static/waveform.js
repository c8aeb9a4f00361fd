// Draw the ruler, the waveform, the changes and the scene.

import { byId, clock } from "./dom.js";
import { request } from "./server.js";
import { on, state } from "./state.js";
import { heardAt, placeOn } from "./timemap.js";

export const SPEAKER_COLOURS = ["#7db3ff", "#c9a2ff", "#8fd67a", "#ff9ec7", "#6fd6e8", "#e3cf7a"];
const COLOURS = { after: "#4fd1c0", before: "#9fb0ba", changed: "#f5b942", cut: "#ff7a6b", sound: "#b9c4cb", text: "#93a1aa" };
const [RULER_PX, WAVE_PX, LANE_PX] = [26, 132, 22];
const TICKS_S = [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const CROWDED_PX = 20; // for each change
const MOST_SOUND_LANES = 3;
const MOST_WORDS = 400; // Any more would be too narrow to read.

const canvas = byId("wave");
const pen = canvas.getContext("2d");
const peaks = new Map(); // by the audio's hash
let width = 0;
let isDue = false;

const xOf = (time) => ((time - state.shown[0]) / (state.shown[1] - state.shown[0])) * width;
const isShown = ([start, end]) => end >= state.shown[0] && start <= state.shown[1];

function redraw() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

function loadPeaks() {
  const wanted = state.work ? [state.work.after.hash, state.work.before.hash] : [];
  for (const hash of peaks.keys()) if (!wanted.includes(hash)) peaks.delete(hash);
  for (const hash of wanted) {
    if (peaks.has(hash)) continue;
    peaks.set(hash, null);
    request(`peaks/${hash}`)
      .then(async (response) => peaks.set(hash, new Uint8Array(await response.arrayBuffer())))
      .then(redraw, () => peaks.delete(hash)); // A later edit has replaced that audio.
  }
}

function draw() {
  isDue = false;
  if (!state.work) return;
  const lanes = sceneLanes();
  const height = RULER_PX + WAVE_PX + lanes.length * LANE_PX + 8;
  width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  drawRuler();
  drawWave();
  drawChanges();
  lanes.forEach((blocks, number) => drawLane(blocks, RULER_PX + WAVE_PX + 4 + number * LANE_PX));
  canvas.ariaBusy = !peaks.get(state.work[state.side].hash);
}

function drawRuler() {
  const tick = TICKS_S.find((seconds) => xOf(seconds) - xOf(0) > 70) ?? 7200;
  for (let number = Math.ceil(state.shown[0] / tick); number * tick < state.shown[1]; number++) {
    const x = Math.round(xOf(number * tick));
    pen.fillStyle = "#ffffff14";
    pen.fillRect(x, 6, 1, RULER_PX + WAVE_PX - 6);
    pen.fillStyle = COLOURS.text;
    pen.fillText(clock(number * tick, tick < 1 ? 2 : 0), x + 5, 17);
  }
}

function drawWave() {
  const { hash, peak_s: peakSeconds } = state.work[state.side];
  const levels = peaks.get(hash);
  if (!levels) return;
  const perPixel = (state.shown[1] - state.shown[0]) / peakSeconds / width;
  pen.fillStyle = COLOURS[state.side];
  for (let x = 0; x < width; x++) {
    const first = Math.floor(state.shown[0] / peakSeconds + x * perPixel);
    const end = Math.min(levels.length, first + Math.ceil(perPixel));
    let level = 0;
    for (let n = first; n < end; n++) if (levels[n] > level) level = levels[n];
    const height = Math.max(1, (level / 255) * (WAVE_PX - 8));
    pen.fillRect(x, RULER_PX + (WAVE_PX - height) / 2, 1, height);
  }
}

function drawChanges() {
  for (const step of state.work.steps.filter((each) => each.heard)) {
    const marks = step.places
      .filter((place) => place.on)
      .flatMap((place) => placeOn(state.work, place, state.side).filter(isShown).map((span) => [place, span]));
    for (const [place, [start, end]] of marks) {
      const colour = place.after.length || step.new_words ? COLOURS.changed : COLOURS.cut;
      const [x, length] = [xOf(start), Math.max(2, xOf(end) - xOf(start))];
      // A change of the whole, or a crowd of changes, gets only the bar on top, or it would hide all else.
      const wouldHide = end - start > 0.98 * state.work[state.side].seconds || marks.length > width / CROWDED_PX;
      pen.fillStyle = colour + (start === end ? "cc" : "38");
      if (!wouldHide) pen.fillRect(x, RULER_PX, length, WAVE_PX);
      pen.fillStyle = colour;
      pen.fillRect(x, RULER_PX - 3, length, 3);
    }
  }
}

// Return the rows under the waveform. Each is a list of blocks, whose spans are in the input.
function sceneLanes() {
  if (!state.scene) return [];
  const { speakers, sounds, words } = state.scene;
  const blocks = (part, colour) => part.spans_s.map((span) => ({ span, colour, label: part.name }));
  const soundLanes = [];
  for (const block of sounds.flatMap((part) => blocks(part, COLOURS.sound)).sort((a, b) => a.span[0] - b.span[0])) {
    const free = soundLanes.find((lane) => lane.at(-1).span[1] <= block.span[0]);
    if (free) free.push(block);
    else if (soundLanes.length < MOST_SOUND_LANES) soundLanes.push([block]);
    else soundLanes.at(-1).push(block);
  }
  const lanes = [
    words.map(([start, end, label]) => ({ span: [start, end], label, colour: "#e8ebec", isWord: true })),
    speakers.flatMap((part, number) => blocks(part, SPEAKER_COLOURS[number % SPEAKER_COLOURS.length])),
    ...soundLanes,
  ];
  return lanes.filter((lane) => lane.length);
}

function drawLane(blocks, top) {
  const shown = blocks.flatMap((block) => heardAt(state.work, block.span, state.side).filter(isShown).map((span) => [block, span]));
  for (const [{ colour, label, isWord }, [start, end]] of shown) {
    const x = Math.max(0, xOf(start));
    const length = Math.max(0.5, Math.min(width, xOf(end)) - x - 1);
    pen.fillStyle = colour + (isWord ? "1a" : "33");
    if (shown.length > MOST_WORDS) {
      pen.fillRect(x, top, length, LANE_PX - 4);
      continue;
    }
    pen.beginPath();
    pen.roundRect(x, top, length, LANE_PX - 4, 4);
    pen.fill();
    pen.fillStyle = colour;
    const spare = length - pen.measureText(label).width;
    if (spare > -length / 5) pen.fillText(label, x + Math.max(0, Math.min(6, spare / 2)), top + 13, length);
  }
}

on(["work"], loadPeaks);
on(["work", "scene", "side", "shown"], redraw);
new ResizeObserver(redraw).observe(canvas);
