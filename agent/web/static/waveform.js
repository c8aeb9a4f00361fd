// Draw the ruler, the waveform, the changes, the tracks and the scene.

import { byId, clock } from "./dom.js";
import { request } from "./server.js";
import { on, state } from "./state.js";
import { placeOn } from "./timemap.js";

const SPEAKER_COLOURS = ["#7db3ff", "#c9a2ff", "#8fd67a", "#ff9ec7", "#6fd6e8", "#e3cf7a"];
const COLOURS = { after: "#4fd1c0", before: "#9fb0ba", changed: "#f5b942", cut: "#ff7a6b", sound: "#b9c4cb", text: "#93a1aa" };
const [RULER_PX, WAVE_PX, TRACK_PX, LANE_PX] = [26, 132, 36, 22];
const TICKS_S = [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const CROWDED_PX = 20; // for each change
const MOST_SOUND_LANES = 3;
const MOST_WORDS = 400; // Any more would be too narrow to read.

const canvas = byId("wave");
const pen = canvas.getContext("2d");
const peaks = new Map(); // by their address
let width = 0;
let isDue = false;

export const colourOf = (speaker) => SPEAKER_COLOURS[(speaker.number - 1) % SPEAKER_COLOURS.length];

const peaksOf = (side) => `peaks/${state.work[side].hash}`;
const tracks = () => (state.work.tracks.length > 1 ? state.work.tracks : []);
const xOf = (time) => ((time - state.shown[0]) / (state.shown[1] - state.shown[0])) * width;
const isShown = ([start, end]) => end >= state.shown[0] && start <= state.shown[1];

function redraw() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

function loadPeaks() {
  const wanted = state.work ? [peaksOf("after"), peaksOf("before"), ...tracks().map((track) => track.peaks)] : [];
  for (const address of peaks.keys()) if (!wanted.includes(address)) peaks.delete(address);
  for (const address of wanted) {
    if (peaks.has(address)) continue;
    peaks.set(address, null);
    request(address)
      .then(async (response) => peaks.set(address, new Uint8Array(await response.arrayBuffer())))
      .then(redraw, () => peaks.delete(address)); // A later edit has replaced that audio.
  }
}

function draw() {
  isDue = false;
  if (!state.work) return;
  const lanes = sceneLanes();
  const lanesTop = RULER_PX + WAVE_PX + 4 + tracks().length * TRACK_PX;
  const height = lanesTop + lanes.length * LANE_PX + 4;
  width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  drawRuler();
  const { seconds } = state.work[state.side];
  pen.fillStyle = COLOURS[state.side];
  drawWave(peaks.get(peaksOf(state.side)), seconds, wholeOf(seconds), RULER_PX, WAVE_PX);
  tracks().forEach((track, number) => drawTrack(track, RULER_PX + WAVE_PX + 4 + number * TRACK_PX));
  drawChanges();
  lanes.forEach((blocks, number) => drawLane(blocks, lanesTop + number * LANE_PX));
  canvas.ariaBusy = !peaks.get(peaksOf(state.side));
}

function drawRuler() {
  const tick = TICKS_S.find((seconds) => xOf(seconds) - xOf(0) > 70) ?? 7200;
  for (let number = Math.ceil(state.shown[0] / tick); number * tick < state.shown[1]; number++) {
    const x = Math.round(xOf(number * tick));
    pen.fillStyle = "#ffffff14";
    pen.fillRect(x, 6, 1, RULER_PX + WAVE_PX - 6);
    pen.fillStyle = COLOURS.text;
    const label = clock(number * tick, tick < 1 ? 2 : 0);
    if (x + 5 + pen.measureText(label).width < width) pen.fillText(label, x + 5, 17);
  }
}

const wholeOf = (seconds) => [{ before: [0, seconds], after: [0, seconds] }];

// Draw audio that lasts that many seconds. Each piece says which stretch of it goes where.
function drawWave(levels, seconds, pieces, top, room) {
  for (const { before, after, backwards } of levels ? pieces.filter((piece) => isShown(piece.after)) : []) {
    const [left, right] = after.map(xOf);
    const [from, to] = (backwards ? before.toReversed() : before).map((time) => (time / seconds) * levels.length);
    const perPixel = (to - from) / (right - left);
    for (let x = Math.max(0, Math.round(left)); x < Math.min(width, Math.round(right)); x++) {
      const first = Math.max(0, Math.floor(from + (x - left) * perPixel + Math.min(0, perPixel)));
      const end = Math.min(levels.length, first + Math.ceil(Math.abs(perPixel)));
      let level = 0;
      for (let n = first; n < end; n++) if (levels[n] > level) level = levels[n];
      const height = Math.max(1, (level / 255) * (room - 8));
      pen.fillRect(x, top + (room - height) / 2, 1, height);
    }
  }
}

function drawTrack({ peaks: address, seconds, pieces, input, title }, top) {
  const isUnused = state.side === "after" && !pieces.length;
  pen.fillStyle = "#ffffff0d";
  pen.fillRect(0, top, width, TRACK_PX - 4);
  pen.fillStyle = `${COLOURS[state.side]}99`;
  drawWave(peaks.get(address), seconds, state.side === "after" ? pieces : wholeOf(seconds), top - 2, TRACK_PX);
  const label = `${input} · ${title}${isUnused ? " (not in the result)" : ""}`;
  pen.fillStyle = "#14191ccc";
  pen.fillRect(0, top, pen.measureText(label).width + 12, 15);
  pen.fillStyle = "#e8ebec";
  pen.fillText(label, 6, top + 11);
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
      const own = place[state.side];
      const isWhole = own.length && own.at(-1)[1] - own[0][0] > 0.98 * state.work[state.side].seconds;
      const wouldHide = isWhole || marks.length > width / CROWDED_PX;
      pen.fillStyle = colour + (start === end ? "cc" : "38");
      if (!wouldHide) pen.fillRect(x, RULER_PX, length, WAVE_PX);
      pen.fillStyle = colour;
      pen.fillRect(x, RULER_PX - 3, length, 3);
    }
  }
}

// Return the rows under the waveform. Each is a list of blocks, with their spans on the side that is shown.
function sceneLanes() {
  const { speakers = [], sounds = [], words = [] } = state.scene ?? {};
  const blocks = (part, colour) => part[state.side].map((span) => ({ span, colour, label: part.name }));
  const soundLanes = [];
  for (const block of sounds.flatMap((part) => blocks(part, COLOURS.sound)).sort((a, b) => a.span[0] - b.span[0])) {
    const free = soundLanes.find((lane) => lane.at(-1).span[1] <= block.span[0]);
    if (free) free.push(block);
    else if (soundLanes.length < MOST_SOUND_LANES) soundLanes.push([block]);
    else soundLanes.at(-1).push(block);
  }
  const isHeard = (word) => word[state.side] && (state.side === "before" || word.is !== "covered");
  const lanes = [
    words.filter(isHeard).map((word) => ({ span: word[state.side], label: word.text, colour: "#e8ebec", isWord: true })),
    speakers.flatMap((speaker) => blocks(speaker, colourOf(speaker))),
    ...soundLanes,
    state.side === "after" ? state.work.parts.flatMap((part) => blocks(part, COLOURS.changed)) : [],
  ];
  return lanes.filter((lane) => lane.length);
}

function drawLane(blocks, top) {
  const shown = blocks.filter((block) => isShown(block.span));
  for (const { colour, label, isWord, span: [start, end] } of shown) {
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
