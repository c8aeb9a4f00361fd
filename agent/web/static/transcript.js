// Show the input's words with what became of them. A click plays from a word, and a drag selects words.

import { byId, clamp, clock, element } from "./dom.js";
import { play, playing, seek, showSide } from "./player.js";
import { act } from "./server.js";
import { on, state, update } from "./state.js";
import { heardAt, lastUpTo, moment } from "./timemap.js";
import { SPEAKER_COLOURS } from "./waveform.js";
import { revealAll } from "./zoom.js";

const PARAGRAPH_WORDS = 60;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}，。？！、]$/u;
const box = byId("transcript");
let words = []; // each has its span in the input, its text and its element
let chosen = [];
let spoken = null;
let [anchor, cursor] = [0, 0]; // the two ends of a selection, as indexes of words

const middle = ([start, end]) => (start + end) / 2;
const holds = ([start, end], time) => start <= time && time <= end;

// Return the words that are said in a span of the input.
export function wordsIn([start, end]) {
  const key = (word) => middle(word.span);
  return words.slice(lastUpTo(words, start, key) + 1, lastUpTo(words, end, key) + 1);
}

function build() {
  [words, chosen, spoken, anchor, cursor] = [[], [], null, 0, 0];
  const turns = [];
  let [speaker, paragraph] = [null, null];
  for (const [start, end, text, beginsSentence] of state.scene?.words ?? []) {
    const now = beginsSentence ? speakerAt(middle([start, end])) : speaker;
    if (!paragraph || now !== speaker || (beginsSentence && paragraph.childElementCount > PARAGRAPH_WORDS)) {
      [speaker, paragraph] = [now, element("p", { dir: "auto" })];
      turns.push(element("div", { className: "turn" }, heading(speaker, start), paragraph));
    }
    const shown = element("span", {}, text);
    shown.dataset.word = words.length;
    paragraph.append(shown, UNSPACED.test(text) ? "" : " ");
    words.push({ span: [start, end], text, shown });
  }
  box.replaceChildren(...turns);
}

const speakerAt = (time) => state.scene.speakers.findIndex((each) => each.spans_s.some((span) => holds(span, time)));

function heading(speaker, start) {
  const dot = element("i");
  dot.style.background = SPEAKER_COLOURS[speaker % SPEAKER_COLOURS.length] ?? "gray";
  return element("h3", {}, dot, element("b", {}, state.scene.speakers[speaker]?.name ?? "speaker"), ` · ${clock(start, 0)}`);
}

function explainEmpty() {
  if (words.length) return;
  const listen = element("button", { onclick: () => act({ do: "listen" }) }, "Listen now");
  const unheard = state.job ? ["The words appear here once it has listened."] : ["Listening finds the words, speakers and sounds. On a long recording it takes minutes.", listen];
  box.replaceChildren(element("p", { className: "empty" }, ...(state.scene ? ["No words were heard."] : unheard)));
}

function markEdits() {
  if (!state.work) return;
  const covered = new Set(state.work.erased.flatMap(wordsIn));
  const replacements = new Map();
  for (const { text, before } of state.work.new_speech) {
    // Words that replaced nothing follow the word before them.
    const word = wordsIn(before).at(-1) ?? words[Math.max(0, lastUpTo(words, before[0], (each) => middle(each.span)))];
    replacements.set(word, [replacements.get(word), text].filter(Boolean).join(" "));
  }
  for (const word of words) {
    const time = middle(word.span);
    const isGone = !heardAt(state.work, [time - 0.01, time + 0.01], "after").length;
    word.shown.classList.toggle("gone", isGone);
    word.shown.classList.toggle("covered", !isGone && covered.has(word));
    if (replacements.has(word)) word.shown.dataset.now = replacements.get(word);
    else delete word.shown.dataset.now;
  }
}

function markSelection() {
  for (const word of chosen) word.shown.classList.remove("chosen");
  const isInside = (word) => heardAt(state.work, word.span, state.side).some((span) => holds(state.selection, middle(span)));
  chosen = state.selection ? words.filter(isInside) : [];
  for (const word of chosen) word.shown.classList.add("chosen");
}

function markSpoken() {
  if (!state.work) return;
  const time = moment(state.work, state.time + 0.005, state.side, "before");
  const word = words[lastUpTo(words, time, (each) => each.span[0])];
  const now = word && time < word.span[1] && (playing() || state.time > 0) ? word : null;
  if (now === spoken) return;
  spoken?.shown.classList.remove("spoken");
  now?.shown.classList.add("spoken");
  spoken = now;
  if (!now || box.matches(":hover")) return;
  const top = now.shown.getBoundingClientRect().top - box.getBoundingClientRect().top;
  if (top < 0 || top > box.clientHeight - 30) box.scrollTop += top - box.clientHeight / 3;
}

function selectWords() {
  const [first, last] = [words[Math.min(anchor, cursor)], words[Math.max(anchor, cursor)]];
  const spans = heardAt(state.work, [first.span[0], last.span[1]], state.side);
  // Words that were cut, or moved apart, make one stretch only in the input.
  if (spans.length !== 1) {
    showSide("before");
    return selectWords();
  }
  update({ selection: spans[0], picked: null });
  revealAll(spans[0]);
}

// Case, accents, spaces and punctuation make no difference to a search.
const plain = (text) => text.normalize("NFKD").replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();

// Select the next words that say the phrase, and return whether there are any.
export function selectPhrase(phrase) {
  const [wanted, starts] = [plain(phrase), []];
  let all = "";
  for (const word of words) {
    starts.push(all.length);
    all += plain(word.text);
  }
  const next = all.indexOf(wanted, state.selection ? (starts[cursor + 1] ?? 0) : 0);
  const at = next < 0 ? all.indexOf(wanted) : next;
  if (!wanted || at < 0) return false;
  [anchor, cursor] = [at, at + wanted.length - 1].map((place) => lastUpTo(starts, place, (start) => start));
  selectWords();
  words[anchor].shown.scrollIntoView({ block: "nearest" });
  return true;
}

const seekWord = () => seek(moment(state.work, words[cursor].span[0], "before", state.side));

// The browser's own selection does the dragging, and is then turned into one of whole words.
function takeSelection() {
  const selection = getSelection();
  if (selection.isCollapsed || !box.contains(selection.anchorNode)) return false;
  const inside = words.filter((word) => selection.containsNode(word.shown.firstChild, true));
  if (!inside.length) return false;
  [anchor, cursor] = [inside[0], inside.at(-1)].map((word) => Number(word.shown.dataset.word));
  selection.removeAllRanges();
  selectWords();
  return true;
}

function clickWord(event) {
  const index = event.target.dataset?.word;
  if (!event.shiftKey && takeSelection()) return;
  if (index === undefined || event.button) return;
  cursor = Number(index);
  if (event.shiftKey) {
    getSelection().removeAllRanges();
    return selectWords();
  }
  anchor = cursor;
  update({ selection: null });
  seekWord();
  play();
}

box.onmousedown = () => addEventListener("mouseup", clickWord, { once: true });

box.onkeydown = (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -10, ArrowDown: 10, Enter: 0 }[event.key];
  if (move === undefined || !words.length || event.altKey) return;
  event.preventDefault();
  if (!state.selection && spoken) anchor = cursor = words.indexOf(spoken);
  // The first press with Shift selects the word at the cursor.
  if (state.selection || !event.shiftKey) cursor = clamp(cursor + move, 0, words.length - 1);
  if (event.shiftKey) return selectWords();
  anchor = cursor;
  update({ selection: null });
  seekWord();
  if (event.key === "Enter") play();
};

on(["scene"], build);
on(["scene", "job"], explainEmpty);
on(["scene", "work"], markEdits);
on(["selection"], markSelection);
on(["time"], markSpoken);
