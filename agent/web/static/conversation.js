// Take instructions and questions, and show the progress and the answer of each.

import { badge, byId, clock, element, percent, stretch, withClocks } from "./dom.js";
import { act, post } from "./server.js";
import { asSelection, on, state, update } from "./state.js";

const DONE = { understood: "Understood", planned: "Planned", edited: "Edited", checked: "Checked" };
const NEXT = { understood: "Planning", planned: "Editing", edited: "Editing and checking", checked: "Deciding whether to try again" };
const WHY = { incomplete: "Missing, or measured to be wrong", unverified: "Done, but not measurable", failed: "Why not" };
const instruction = byId("instruction");
let sent = []; // Instructions that are refused or cancelled go back into the box.
let drawn = { exchanges: "", stages: "" };

const scrollDown = () => (byId("talk-scroll").scrollTop = byId("talk-scroll").scrollHeight);

function exchange({ asked, status, output, meaning, changes, notes, answer, holds, left_out: isLeftOut, rivals, undone: isUndone }, number, all) {
  const part = (title, texts) => (texts.length ? [element("dt", {}, title), ...texts.map((text) => element("dd", { dir: "auto" }, typeof text === "string" ? withClocks(text) : text))] : []);
  const isOpen = state.work.can_choose_again && number === all.length - 1;
  const offer = (text, action) => element("button", { className: "offer", onclick: () => act(action) }, text);
  const isEarlier = isUndone || (output !== state.work.after.hash && changes.length > 0);
  return element(
    "article",
    { className: isEarlier ? "exchange earlier" : "exchange" },
    element("p", { className: "asked", dir: "auto" }, withClocks(asked)),
    element(
      "dl",
      {},
      ...part("Understood", meaning && !answer ? [meaning] : []),
      ...part("Answer", answer ? [answer] : []),
      ...part("Changed", changes.length || answer ? changes : ["Nothing"]),
      ...part("This holds", status === "incomplete" ? holds : []),
      ...part(WHY[status] ?? "Why it is not verified", notes.filter((note) => note !== answer)),
      ...part("It could also mean", rivals.map((text, rival) => (isOpen ? offer(text, { do: "choose", rival }) : text))),
    ),
    isOpen && isLeftOut && element("p", {}, offer("Put back what was left out", { do: "keep_attempt" })),
    element("p", {}, badge(status), isEarlier && element("small", {}, isUndone ? "undone" : "for an earlier version")),
  );
}

function drawExchanges() {
  if (!state.work) return;
  const { exchanges, after, name } = state.work;
  const key = `${name} ${exchanges.map(({ undone }) => undone)} ${after.hash}`;
  if (key === drawn.exchanges) return;
  drawn.exchanges = key;
  const hint = element("p", { className: "empty" }, "Try “Cut the ums”, “Make this quieter” or “How many people speak?”");
  byId("exchanges").replaceChildren(...(exchanges.length ? exchanges.map(exchange) : [hint]));
  scrollDown();
}

function drawJob() {
  const { job } = state;
  byId("job").hidden = !job;
  document.body.ariaBusy = Boolean(job);
  if (!job) {
    drawn.stages = "";
    return;
  }
  byId("job-title").textContent = job.title;
  byId("job-title").hidden = !job.is_instruction;
  byId("job-notice").textContent = `${clock(job.seconds, 0)} ${job.share_done ? percent(job.share_done) : job.notice}`;
  const first = job.is_instruction ? "Listening and reading" : job.title;
  const now = job.cancelled ? "Stopping" : (NEXT[job.stages.at(-1)?.[0]] ?? first);
  const key = `${job.stages.length} ${now}`;
  if (key === drawn.stages) return;
  drawn.stages = key;
  const done = job.stages.map(([stage, text]) => element("li", {}, element("b", {}, `${DONE[stage]}: `), withClocks(text)));
  byId("job-stages").replaceChildren(...done, element("li", {}, `${now}…`));
  scrollDown();
}

byId("ask").onsubmit = async (event) => {
  event.preventDefault();
  const text = instruction.value.trim();
  if (!text) return;
  instruction.value = "";
  const selection = state.selection && asSelection(state.selection);
  const own = { text, after: state.work.exchanges.length };
  if (await act({ do: "tell", text, selection })) sent.push(own);
  else instruction.value = text;
};

function giveBack() {
  if (state.job) return;
  const isAnswered = ({ text, after }) => state.work?.exchanges.slice(after).some(({ asked }) => asked.startsWith(text));
  sent = sent.filter((each) => !isAnswered(each));
  if (!state.error) return;
  instruction.value ||= sent.map(({ text }) => text).join("\n");
  sent = [];
}

instruction.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("ask").requestSubmit();
};

byId("cancel").onclick = () => post("cancel");
byId("this").querySelector("button").onclick = () => update({ selection: null });
on(["work"], drawExchanges);
on(["job"], drawJob);
on(["job", "error"], giveBack);
on(["waiting"], () => byId("waiting").replaceChildren(...state.waiting.map((title) => element("li", { dir: "auto" }, `Next: ${title}`))));
on(["selection"], () => {
  byId("this").hidden = !state.selection;
  if (state.selection) byId("this").firstChild.textContent = `“This” is ${stretch(state.selection)}`;
});
