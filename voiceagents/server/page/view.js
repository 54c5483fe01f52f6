// Draws the header, the notices and the controls from a call's state.

export const IN_CALL = ["preparing", "connecting", "live", "reconnecting"];
export const TOKEN_PROBLEMS = ["bad_token", "wrong_token", "token_expired"];

const PHASES = {
  idle: "Ready when you are",
  preparing: "Connecting…",
  connecting: "Connecting…",
  reconnecting: "Reconnecting…",
  ending: "Call ended",
  ended: "Call ended",
};
const ACTIVITIES = { listening: "Listening", thinking: "Thinking", speaking: "Speaking", waiting: "Waiting for the answer…" };
const MICROPHONE_NOTICES = {
  denied:
    "The microphone is blocked. To allow it, press the icon to the left of the address bar, " +
    "turn the microphone on, and try it again here.",
  missing: "No microphone was found. Connect one, and try it again here.",
  failed: "The microphone could not be opened. Another program may be using it.",
  lost: "The microphone was disconnected.",
  insecure: "Sound needs HTTPS or localhost.",
};

const $ = (id) => document.getElementById(id);

function status({ phase, activity, microphone, sound, agent }) {
  if (phase === "preparing" && microphone === "asking") return "Waiting for the microphone…";
  if (phase === "ended" && !agent) return "Not connected";
  if (phase !== "live") return PHASES[phase];
  if (sound === "blocked") return "Paused";
  if (activity !== "listening" || microphone === "on") return ACTIVITIES[activity];
  return microphone === "muted" ? "Muted" : "Waiting for a message";
}

function notices({ phase, problem, microphone, sound }, unsent) {
  const returned = "What you typed is back in the box.";
  return [
    phase === "reconnecting" && "The connection was lost. Trying to get it back…",
    problem?.message,
    unsent && (problem ? returned : `${unsent.message} ${returned}`),
    sound === "blocked" && "The browser has paused the sound, and the agent is waiting.",
    sound === "unavailable" && microphone !== "insecure" && "The browser cannot play sound.",
    MICROPHONE_NOTICES[microphone] && `${MICROPHONE_NOTICES[microphone]} You can still type.`,
  ].filter(Boolean);
}

function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text; // or a screen reader says it again
}

/** A button that is merely `disabled` would lose the focus. */
function button(id, shown, enabled = true) {
  $(id).hidden = !shown;
  $(id).setAttribute("aria-disabled", !enabled);
}

/** `unsent` is why the latest message was given back, if it was. */
export function draw(state, unsent) {
  const { phase, activity, microphone } = state;
  const [focused, wasLocked] = [document.activeElement, !$("login").hidden];
  const inCall = IN_CALL.includes(phase);
  Object.assign(document.body.dataset, { phase, activity, inCall });
  if (state.agent) write("agent", state.agent);
  write("state", status(state));

  const texts = notices(state, unsent);
  if ($("notices").textContent !== texts.join("")) {
    $("notices").replaceChildren(...texts.map((textContent) => Object.assign(document.createElement("p"), { textContent })));
  }

  // While a call is ending its buttons stay where they were, so a second tap starts nothing.
  const ending = phase === "ending";
  if (!ending) write("talk", { on: "Mute", muted: "Unmute" }[microphone] ?? (inCall ? "Use microphone" : "Start talking"));
  if (!ending) $("talk").classList.toggle("primary", microphone !== "on");
  button("talk", true, !ending && microphone !== "asking");
  button("hush", inCall || ending, phase === "live" && activity !== "listening");
  button("end", inCall || ending, !ending);
  button("wake", state.sound === "blocked");
  $("login").hidden = !TOKEN_PROBLEMS.includes(state.problem?.reason);

  // The keyboard's focus goes to the prompt for a token, and is handed on when its control goes.
  if (!wasLocked && !$("login").hidden) $("token").focus();
  else if (focused?.closest("[hidden]")) $(wasLocked && $("text").value ? "text" : "talk").focus();
}
