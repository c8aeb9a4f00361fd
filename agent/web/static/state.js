// Hold what the parts of the page share. Each part listens for the keys that it shows. Times are in seconds.

export const state = {
  view: null, // all that the server last said
  work: null, // the open recording, from the view
  scene: null, // its words, speakers and sounds, each with its times on both sides
  listening: null, // how far the server has got with hearing those
  job: null, // what the server is doing
  waiting: [], // the titles of the jobs after that one
  error: null,
  side: "after", // the version that is shown and played: "before" or "after"
  time: 0, // the playhead, on that side
  shown: [0, 1], // the stretch that the waveform shows
  selection: null, // [start, end], on that side
  picked: null, // {step, number} of the place whose edges can be dragged
};

const listeners = [];

export function on(keys, listener) {
  listeners.push({ keys, listener });
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { keys, listener } of listeners) if (keys.some((key) => key in changes)) listener();
}

export const duration = () => state.work[state.side].seconds;

// Describe a stretch of the shown side for the server, which refuses it if the audio has changed meanwhile.
export const asSelection = ([start, end]) => ({ audio: state.work[state.side].hash, start_s: start, end_s: end });
