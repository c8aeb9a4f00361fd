// Find words in the transcript, or go to a time. Enter goes to the next match.
import { byId } from "./dom.js";
import { seek } from "./player.js";
import { selectPhrase } from "./transcript.js";

const TIME = /^(\d+:){1,2}\d\d(\.\d+)?$/;
const field = byId("find");

byId("finding").onsubmit = (event) => {
  event.preventDefault();
  const text = field.value.trim();
  if (TIME.test(text)) seek(text.split(":").reduce((seconds, part) => seconds * 60 + Number(part), 0));
  else if (text && !selectPhrase(text)) field.setCustomValidity("Those words were not heard.");
  field.reportValidity();
};
field.oninput = () => field.setCustomValidity("");
