// List the steps, each with its switch, its amounts and its places.

import { badge, byId, clock, element, stretch, withClocks } from "./dom.js";
import { pick } from "./edges.js";
import { act } from "./server.js";
import { on, state } from "./state.js";
import { placeOn } from "./timemap.js";
import { wordsIn } from "./transcript.js";

const UNITS = { db: "dB", factor: "×", percent: "%", s: "s", semitones: "semitones", scale: "% of usual", hz: "Hz", bpm: "BPM", lufs: "LUFS" };
// A summary has the times of the audio that its step was given. The buttons have those of the side that is shown.
const OWN_TIMES = /: \d+\.\d+-\d+\.\d+(?: s)?(?:, \d+\.\d+-\d+\.\d+(?: s)?)*(?: and \d+ more)?/;
const OPEN_UP_TO = 6; // places
const KEY_PAUSE_MS = 500; // Several presses of an arrow make one change.
const list = byId("steps");
const typed = new Map(); // the amounts that are not sent yet, by their fields' ids
const opened = new Map(); // whether the person opened or closed a step's places, by its id
let newest = null; // the id of the last step

function draw() {
  if (!state.work) return;
  for (const [id, { isSent }] of typed) if (isSent && !state.waiting.length) typed.delete(id);
  const focused = list.contains(document.activeElement) && document.activeElement.id;
  const empty = element("p", { className: "empty" }, "Each edit appears here, where you can change it or switch it off.");
  list.replaceChildren(...(state.work.steps.length ? state.work.steps.map(row) : [empty]));
  if (focused) byId(focused)?.focus({ preventScroll: true });
  const last = state.work.steps.at(-1)?.id;
  // The list's height is known only once the waveform has drawn any new lanes.
  if (last !== newest) requestAnimationFrame(() => (list.scrollTop = list.lastChild.offsetTop));
  newest = last;
}

function row(step) {
  const name = step.tool.replaceAll("_", " ");
  const onchange = ({ target }) => act({ do: "switch", step: step.id, on: target.checked });
  const toggle = element("input", { id: `on-${step.id}`, type: "checkbox", role: "switch", checked: step.on, ariaLabel: `${name} (${step.id})`, onchange });
  const summary = withClocks(step.places.length ? step.summary.replace(OWN_TIMES, "") : step.summary);
  const amounts = Object.entries(step.amounts).map(([key, value]) => amount(step, key, value));
  return element(
    "div",
    { className: step.on ? "row" : "row off" },
    element("div", { className: "group" }, toggle, element("b", {}, name), element("span", { className: "quiet last" }, step.by_hand && "by hand"), step.doubts.length && badge("unverified")),
    element("p", { className: "summary quiet", title: summary }, summary),
    step.on && !step.heard && step.tool !== "cannot" && element("p", { className: "quiet" }, "It works on a step that is off."),
    ...step.doubts.map((doubt) => element("p", { className: "fault" }, withClocks(doubt))),
    element("div", { className: "group controls" }, step.places.length === 1 && placeButton(step, 0), ...amounts),
    step.places.length > 1 && places(step),
  );
}

function amount(step, name, value) {
  const factor = name === "scale" ? 100 : 1;
  const words = name.split("_");
  const unit = words.at(-1) in UNITS ? UNITS[words.pop()] : "";
  const id = `amount-${step.id}-${name}`;
  const input = element("input", { id, type: "number", step: "any", value: typed.get(id)?.text ?? Number((value * factor).toFixed(3)), disabled: !step.heard });
  input.oninput = () => {
    clearTimeout(typed.get(id)?.timer);
    typed.set(id, { text: input.value });
  };
  input.onchange = () => {
    const [text, number] = [input.value, input.valueAsNumber];
    clearTimeout(typed.get(id)?.timer);
    const send = () => {
      typed.set(id, { text, isSent: true });
      if (text) act({ do: "amount", step: step.id, name, value: number / factor });
    };
    typed.set(id, { text, timer: setTimeout(send, KEY_PAUSE_MS) });
  };
  return element("label", { className: "group" }, words.join(" "), input, unit);
}

function placeButton(step, number) {
  const spans = placeOn(state.work, step.places[number], state.side);
  if (!spans.length) return null;
  const [start, end] = [spans[0][0], spans.at(-1)[1]];
  const title = step.can_choose ? "Show it, and drag its edges" : "Show it";
  const button = element("button", { id: `place-${step.id}-${number}`, className: "plain time", title }, start === end ? `at ${clock(start)}` : stretch([start, end]));
  button.onclick = () => pick(step, number);
  button.ariaPressed = isPicked(button);
  return button;
}

const isPicked = (button) => button.id === `place-${state.picked?.step}-${state.picked?.number}`;

// A step may have thousands of places, so they are built only when their list is open.
function places(step) {
  const items = element("ul");
  const count = `${step.places.filter((place) => place.on).length} of ${step.places.length} places`;
  const open = opened.get(step.id) ?? step.places.length <= OPEN_UP_TO;
  const details = element("details", { open }, element("summary", { id: `places-${step.id}` }, count), items);
  const fill = () => details.open && !items.firstChild && items.append(...step.places.map((_, number) => placeItem(step, number)));
  details.ontoggle = () => {
    if (details.open !== open || opened.has(step.id)) opened.set(step.id, details.open);
    fill();
  };
  fill();
  return details;
}

function placeItem(step, number) {
  const place = step.places[number];
  const onchange = ({ target }) => act({ do: "switch", step: step.id, place: number, on: target.checked });
  const box = element("input", { id: `on-${step.id}-${number}`, type: "checkbox", checked: place.on, ariaLabel: `Place ${number + 1} of ${step.id}`, onchange });
  const said = place.before.flatMap((span) => wordsIn(span)).slice(0, 12).map((word) => word.text).join(" ");
  return element("li", { className: "group" }, step.can_choose && box, placeButton(step, number), element("span", { className: "quiet" }, said));
}

on(["work", "scene", "side"], draw);
on(["picked"], () => list.querySelectorAll("button.time").forEach((button) => (button.ariaPressed = isPicked(button))));
