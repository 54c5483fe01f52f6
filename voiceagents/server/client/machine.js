// The life of a call, as a table. Nothing else decides which phase comes next.

const TRANSITIONS = {
  idle: { start: "preparing" },
  preparing: { ready: "connecting", hangUp: "ending", close: "ended" },
  connecting: { answer: "live", hangUp: "ending", close: "ended" },
  live: { lose: "reconnecting", hangUp: "ending", close: "ending" },
  reconnecting: { answer: "live", hangUp: "ending", close: "ending" },
  ending: { settle: "ended", start: "preparing" },
  ended: { start: "preparing" },
};

export const INITIAL = Object.freeze({
  phase: "idle",
  agent: null,
  activity: null,
  microphone: "off",
  sound: "on",
  reveal: false,
  problem: null,
});

/** The state after `signal`, or undefined if that signal means nothing in this phase. */
export function advance(state, signal, problem = null) {
  const phase = TRANSITIONS[state.phase][signal];
  if (!phase) return undefined;
  switch (signal) {
    case "start":
      return { ...INITIAL, phase };
    case "hangUp":
    case "close": {
      // If the call failed, what is wrong with the microphone will matter for the next try too.
      const worked = ["asking", "on", "muted"].includes(state.microphone);
      const microphone = problem && !worked ? state.microphone : "off";
      return { ...INITIAL, phase, agent: state.agent, microphone, problem };
    }
    default:
      return { ...state, phase };
  }
}

/** What the agent is doing after `event`. It is "waiting" from an apology until its answer. */
export function activityAfter(activity, event) {
  switch (event.type) {
    case "waiting":
      return "waiting";
    case "agent_state":
      return activity === "waiting" && event.state !== "listening" ? activity : event.state;
    case "agent_caption":
      return activity === "waiting" ? "speaking" : activity;
    case "user_message":
      return activity === "waiting" ? "thinking" : activity;
    default:
      return activity;
  }
}
