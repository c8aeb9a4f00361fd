// Show the rubrics, the attempts and the planner's messages, as the report does.

import { byId, withClocks } from "./dom.js";
import { pause } from "./player.js";
import { request } from "./server.js";

const rounds = byId("rounds");

byId("show-details").onclick = async () => {
  pause();
  rounds.textContent = "Reading the trace…";
  byId("details").showModal();
  try {
    // The server escaped this markup, and the page's policy runs no inline script.
    rounds.innerHTML = await (await request("details")).text();
    if (!rounds.firstElementChild) rounds.textContent = "Nothing has been done yet.";
    for (const { childNodes } of rounds.querySelectorAll(".step div, .checks li, .attempt > div")) {
      for (const node of childNodes) if (node instanceof Text) node.data = withClocks(node.data);
    }
  } catch (error) {
    rounds.textContent = error.message;
  }
};

byId("details").onclose = () => rounds.replaceChildren();
