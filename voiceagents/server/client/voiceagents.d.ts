/** A voice call in any web page. See docs/client.md. */

export type Json = null | boolean | number | string | readonly Json[] | { readonly [name: string]: Json };

export interface CallOptions {
  /** The server's address, with any prefix. Default: the server that this module came from. */
  url?: string | URL;
  /** A function is called for each new call, so it can fetch a short-lived token. */
  token?: string | null | (() => string | null | Promise<string | null>);
  /** Reaches the agent factory, unchecked, as `call.metadata["query"]`. */
  query?: Record<string, string> | URLSearchParams | string;
  /** With `sessionStorage`, a call survives a refresh: see `canRejoin`. */
  storage?: Pick<Storage, "getItem" | "setItem" | "removeItem">;
  /** Shows errors, and tools' arguments and results. Never ship it to callers. */
  developerKey?: string | null | (() => string | null);
}

/** `preparing` opens the sound and gets the token. `ending` lasts one second. */
export type Phase = "idle" | "preparing" | "connecting" | "live" | "reconnecting" | "ending" | "ended";

/** `waiting` means that the answer is late, and may still come. */
export type Activity = "listening" | "thinking" | "speaking" | "waiting";

export type Microphone =
  | "off" | "asking" | "on" | "muted"
  // The call goes on as text after these. `insecure` means that the page is on plain HTTP.
  | "denied" | "missing" | "failed" | "lost" | "insecure";

/** It is frozen, and is replaced whenever something in it changes. */
export interface CallState {
  readonly phase: Phase;
  /** The id of the agent that has the call. */
  readonly agent: string | null;
  readonly activity: Activity | null;
  readonly microphone: Microphone;
  /** While it is `blocked`, the browser wants a click before it will play, and the agent waits. */
  readonly sound: "on" | "blocked" | "unavailable";
  /** The server sends whole events. */
  readonly reveal: boolean;
  /** Why the call failed. It is null after an ordinary end. */
  readonly problem: CallError | null;
}

/** The optional fields, and further types of event, come only with `reveal`. */
export type CallEvent =
  | { type: "user_state"; state: "quiet" | "speaking" | "paused" }
  | { type: "agent_state"; state: "listening" | "thinking" | "speaking"; agent: string }
  | { type: "user_caption"; text: string; speaker: string | null }
  | { type: "user_message"; text: string; speaker: string | null; via: "speech" | "text" | "keypad"; continues: boolean }
  | { type: "not_understood" }
  | { type: "agent_caption"; text: string; agent: string }
  | { type: "agent_message"; text: string; agent: string; interrupted: boolean }
  | { type: "filler"; text: string; agent: string }
  | { type: "tool_call"; call_id: string; name: string; arguments?: string }
  | { type: "tool_result"; call_id: string; name: string; is_error: boolean; output?: string }
  | { type: "handoff"; from_agent: string; to_agent: string }
  | { type: "app_message"; data: Json; sender: "agent" }
  | {
      type: "turn_metrics"; latency_ms: number; first_sound_ms: number;
      stt_ms: number; tools_ms: number; llm_ms: number; tts_ms: number; wait_ms: number; apology_ms: number;
    }
  | { type: "waiting" }
  | { type: "error"; source?: string; message?: string }
  | { type: "idle"; count: number }
  | { type: "limit"; what: "turn" | "call" }
  | { type: "closed"; reason: string };

export interface Listeners {
  state: CallState;
  event: CallEvent;
  /** What the app gave to `session.send_message`. */
  message: Json;
  /** The microphone's peak from 0 to 1, about thirty times a second. */
  level: number;
}

export class CallError extends Error {
  /** A word for programs, such as `full` or `unreachable`. `message` is for people. */
  readonly reason: string;
  constructor(reason: string, options?: { message?: string; cause?: unknown });
}

/** One call at a time. It can be started again once that has ended. */
export class VoiceCall {
  constructor(options?: CallOptions);
  readonly state: CallState;
  /** `storage` holds a call from before a refresh, and `start` will go on with it. */
  readonly canRejoin: boolean;
  /** Returns a function that removes the listener. */
  on<Kind extends keyof Listeners>(kind: Kind, listener: (value: Listeners[Kind]) => void): () => void;
  /** Call it in a click. It does nothing during a call, and a failure shows in `state.problem`. */
  start(options?: { microphone?: boolean }): void;
  hangUp(): void;
  /** Opens the microphone during a call. The outcome shows in `state.microphone`. */
  useMicrophone(): Promise<void>;
  mute(muted?: boolean): void;
  /** Stops the agent's speech. */
  interrupt(): void;
  /** Tries again when `state.sound` is `blocked`. Any click or key on the page does so too. */
  resumeSound(): void;
  /** A typed turn. It resolves when the server has it, or rejects with a `CallError`. */
  sendText(text: string): Promise<void>;
  /** Data for the agent's `on_app_message`, which the LLM never sees. It settles like `sendText`. */
  sendMessage(data: Json): Promise<void>;
}
