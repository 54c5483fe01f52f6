// The call page. What it shows follows from the call's state, and its controls only tell the call.

import { VoiceCall } from "../client/voiceagents.js";
import { memory, takeSecrets } from "./memory.js";
import { Transcript } from "./transcript.js";
import { IN_CALL, TOKEN_PROBLEMS, draw } from "./view.js";

const $ = (id) => document.getElementById(id);
const transcript = new Transcript($("log"), $("pending"));
const call = new VoiceCall({
  token: () => memory.getItem("token"),
  developerKey: () => memory.getItem("developer"),
  query: location.search,
  storage: memory,
});
let wantsMicrophone = memory.getItem("microphone") === "on"; // in the latest try at a call
let unsent = null; // why the latest message was given back
let before = call.state;
let keyOnTrial = null; // the developer key with which a new call was started

function start(microphone) {
  wantsMicrophone = microphone;
  keyOnTrial = call.canRejoin ? null : memory.getItem("developer");
  call.start({ microphone });
}

function refresh(problem) {
  unsent = problem;
  draw(call.state, unsent);
}

call.on("state", (state) => {
  if (state.phase !== before.phase) {
    if (state.phase === "live" && !state.reveal && keyOnTrial && keyOnTrial === memory.getItem("developer")) {
      transcript.note("This developer link is out of date. Open the one that the server printed.");
      memory.removeItem("developer");
    }
    if (!IN_CALL.includes(state.phase)) transcript.end();
    if (before.phase !== "ending" || state.phase !== "ended") unsent = null;
  }
  // A refresh must not open a microphone that was muted or never used.
  if (state.phase === "live") memory.setItem("microphone", state.microphone);
  before = state;
  draw(state, unsent);
});
call.on("event", (event) => transcript.show(event));
// In a few steps, so that most frames repaint nothing.
call.on("level", (peak) => $("orb").style.setProperty("--level", Math.max(0, Math.round(Math.log2(32 * peak)))));

// The buttons move as a call starts, so the second half of a double click would hit another.
let justStarted = false;
function onPress(id, action) {
  $(id).onclick = ({ detail }) => {
    if ($(id).getAttribute("aria-disabled") === "true" || (detail > 1 && justStarted)) return;
    justStarted = !IN_CALL.includes(call.state.phase);
    action();
  };
}

onPress("talk", () => {
  const { phase, microphone } = call.state;
  if (!IN_CALL.includes(phase)) start(true);
  else if (microphone === "on" || microphone === "muted") call.mute(microphone === "on");
  else call.useMicrophone();
});
onPress("hush", () => call.interrupt());
onPress("end", () => call.hangUp());
onPress("wake", () => call.resumeSound());
onkeydown = (press) => {
  if (press.key === "Escape") call.interrupt();
  if (press.repeat && press.key === "Enter") press.preventDefault(); // the focus may have moved on
};

$("compose").onsubmit = (submit) => {
  submit.preventDefault();
  const text = $("text").value.trim();
  if (!text) return;
  if (!IN_CALL.includes(call.state.phase)) start(false);
  $("text").value = "";
  refresh(null);
  const sending = call.sendText(text);
  transcript.pending(text, sending);
  sending.catch((problem) => {
    $("text").value = `${$("text").value} ${text}`.trim();
    refresh(problem);
  });
};

$("login").onsubmit = (submit) => {
  submit.preventDefault();
  const given = $("token").value.trim();
  if (!takeSecrets(given)) memory.setItem("token", given); // a whole link will do
  $("token").value = "";
  start(wantsMicrophone);
};

function readLink() {
  const key = memory.getItem("developer");
  if (!takeSecrets(location.hash)) return;
  if (key !== memory.getItem("developer") && (call.canRejoin || IN_CALL.includes(call.state.phase))) {
    transcript.note("The developer link takes effect from the next call.");
  }
  history.replaceState(null, "", location.pathname + location.search);
  if (TOKEN_PROBLEMS.includes(call.state.problem?.reason)) start(wantsMicrophone);
}
onhashchange = readLink; // a link that differs only after its # does not load the page again
onpageshow = ({ persisted }) => persisted && location.reload(); // Back restores a dead socket

readLink();
refresh(null);
if (call.canRejoin) start(wantsMicrophone);
