// Run the jobs that people name in a word, with no planner. Each has a fieldset with its tool's name and arguments.

import { byId, element } from "./dom.js";
import { upload } from "./files.js";
import { act } from "./server.js";
import { on, state } from "./state.js";

const [A_FILE, DESCRIBED] = ["file", "described"];
const [dialog, form, music, file] = ["job-options", "job-form", "music", "music-file"].map(byId);
const buttons = document.querySelectorAll("[data-job]");
let tool = null;

function show(control, isShown) {
  control.disabled = (control.closest("label") ?? control).hidden = !isShown;
}

function showMusic() {
  show(file, music.value === A_FILE);
  show(form.elements.sound, music.value === DESCRIBED);
}

for (const button of buttons) {
  button.onclick = () => {
    tool = button.dataset.job;
    byId("job-options-title").textContent = button.textContent;
    for (const fields of form.querySelectorAll("fieldset")) show(fields, fields.name === tool);
    const others = new Map(state.work.tracks.filter(({ input }) => input !== "audio1").map(({ input, title }) => [input, title]));
    const choices = [...others, [A_FILE, "From a file"], [DESCRIBED, "By description"]];
    music.replaceChildren(...choices.map(([value, text]) => element("option", { value }, text)));
    showMusic();
    dialog.showModal();
  };
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const value = (name, text) => (form.elements[name].type === "number" ? Number(text) : text);
  const action = { do: "job", tool, args: Object.fromEntries([...new FormData(form)].map(([name, text]) => [name, value(name, text)])) };
  dialog.close();
  if (tool === "music_bed" && music.value === A_FILE) action.upload = await upload(file.files[0]);
  else if (tool === "music_bed" && music.value !== DESCRIBED) action.args.add = { input: music.value };
  const inputs = [...new Set(state.work.tracks.map(({ input }) => input))];
  if (tool === "mix_microphones" && inputs.length > 1) action.args.tracks = inputs.map((input) => ({ input }));
  if (action.upload !== null) act(action);
};

music.onchange = showMusic;
on(["work"], () => {
  if (!state.work) return;
  const { tools, tracks, steps } = state.work;
  const mayMix = tracks.length > 1 && !steps.some((step) => step.on && ["mix_microphones", "music_bed"].includes(step.tool));
  const isOffered = (name) => tools.includes(name) && (name !== "mix_microphones" || mayMix);
  for (const button of buttons) button.hidden = !isOffered(button.dataset.job);
});
