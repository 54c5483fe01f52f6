// A voice call in any web page. `voiceagents.d.ts` describes it, and docs/client.md shows its use.

import { CONNECT_PATIENCE, Connection } from "./connection.js";
import { CallError } from "./errors.js";
import { INITIAL, activityAfter, advance } from "./machine.js";
import { OUTPUT_RATE, Sound } from "./sound.js";

export { CallError };

const ENDING_MS = 1000; // the agent's last words play out

/** Awaits one step of setting up, and names its failure. */
async function step(reason, work) {
  let timer;
  const late = new Promise((_, reject) => (timer = setTimeout(reject, 1000 * CONNECT_PATIENCE)));
  try {
    return await Promise.race([work(), late]);
  } catch (cause) {
    throw new CallError(reason, { cause });
  } finally {
    clearTimeout(timer);
  }
}

function isJson(data) {
  try {
    return JSON.stringify(data) !== undefined;
  } catch {
    return false;
  }
}

export class VoiceCall {
  #options;
  #url;
  #state = INITIAL;
  #listeners = { state: new Set(), event: new Set(), message: new Set(), level: new Set() };
  #line; // the sound and the connection, from `start` until the call is over
  #settling;

  constructor(options = {}) {
    this.#options = options;
    const base = new URL(options.url ?? new URL("..", import.meta.url), location.href);
    this.#url = new URL(`${base.pathname.replace(/\/$/, "")}/ws`, base);
    this.#url.protocol = base.protocol.replace("http", "ws");
    this.#url.search = new URLSearchParams(options.query);
    this.#url.searchParams.set("output_rate", OUTPUT_RATE);
  }

  get state() {
    return this.#state;
  }

  get canRejoin() {
    return !this.#line && Boolean(this.#resumeKey);
  }

  on(kind, listener) {
    if (!this.#listeners[kind]) throw new TypeError(`Listen to one of: ${Object.keys(this.#listeners).join(", ")}.`);
    this.#listeners[kind].add(listener);
    return () => void this.#listeners[kind].delete(listener);
  }

  start({ microphone = true } = {}) {
    const starting = advance(this.#state, "start");
    if (!starting) return;
    clearTimeout(this.#settling);
    const line = (this.#line = this.#makeLine());
    this.#set(starting);
    this.#connect(line, microphone).catch((cause) => {
      const problem = cause instanceof CallError ? cause : new CallError("unreachable", { cause });
      if (line === this.#line) this.#end("close", problem);
    });
  }

  hangUp() {
    this.#end("hangUp");
  }

  async useMicrophone() {
    await this.#line?.sound.listen();
  }

  mute(muted = true) {
    this.#line?.sound.mute(muted);
  }

  resumeSound() {
    this.#line?.sound.wake();
  }

  interrupt() {
    if (this.#state.phase !== "live") return;
    this.#line.sound.clear();
    this.#line.connection.send({ type: "hush" });
  }

  sendText(text) {
    this.#line?.stopWaiting();
    return this.#request({ type: "text", text: String(text) });
  }

  sendMessage(data) {
    return this.#request({ type: "app_message", data });
  }

  async #request(message) {
    if (!this.#line) throw new CallError("no_call");
    if (message.type === "app_message" && !isJson(message.data)) throw new CallError("bad_app_message");
    return this.#line.connection.request(message);
  }

  #makeLine() {
    // The agent waits while the browser holds back its voice.
    const tellAway = () => connection.send({ type: "away", on: this.#state.sound === "blocked" });
    const sound = new Sound({
      frame: (frame) => {
        connection.sendAudio(frame);
        this.#emit("level", frame.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0) / 32768);
      },
      microphone: (microphone) => this.#set({ microphone }),
      sound: (sound) => {
        this.#set({ sound });
        tellAway();
      },
    });
    const connection = new Connection(this.#url, {
      open: tellAway,
      audio: (pcm) => sound.play(pcm),
      event: (event) => this.#take(event),
      lost: () => {
        sound.clear();
        this.#signal("lose");
      },
      close: (problem) => this.#end("close", problem),
    });
    const line = { sound, connection };
    line.typed = new Promise((resolve) => (line.stopWaiting = resolve));
    return line;
  }

  async #connect(line, microphone) {
    const { token, developerKey } = this.#options;
    const read = (secret) => (typeof secret === "function" ? secret() : secret);
    await step("unreachable", () => line.sound.ready); // the audio thread's code is on the server
    // The microphone comes first, so that the greeting does not play behind a permission prompt.
    if (microphone || !isSecureContext) await Promise.race([line.sound.listen(), line.typed]);
    if (line !== this.#line) return;
    const [given] = await Promise.all([step("no_token", async () => (await read(token))?.trim()), line.sound.wake()]);
    if (line !== this.#line) return;
    line.connection.open({ token: given, developer: read(developerKey), resume: this.#resumeKey });
    this.#signal("ready");
  }

  #take(event) {
    if (event.type === "clear") return this.#line.sound.clear();
    if (event.type === "resumable") return void (this.#resumeKey = event.key);
    if (event.type === "welcome") return this.#set({ reveal: event.reveal });
    const activity = activityAfter(this.#state.activity, event);
    if (event.type === "agent_state") this.#set({ ...advance(this.#state, "answer"), agent: event.agent, activity });
    else this.#set({ activity });
    this.#emit("event", event);
    if (event.type === "app_message") this.#emit("message", event.data);
  }

  #end(signal, problem) {
    const line = this.#line;
    if (!line) return;
    this.#line = this.#resumeKey = undefined;
    line.connection.close(problem);
    line.sound.close(signal === "close" ? ENDING_MS : 0);
    this.#settling = setTimeout(() => this.#signal("settle"), ENDING_MS);
    this.#signal(signal, problem);
  }

  #signal(signal, problem) {
    this.#set(advance(this.#state, signal, problem) ?? {});
  }

  #set(changes) {
    if (Object.entries(changes).every(([name, value]) => this.#state[name] === value)) return;
    this.#state = Object.freeze({ ...this.#state, ...changes });
    this.#emit("state", this.#state);
  }

  /** Listeners run a moment later, so one that throws or hangs up cannot break the step under way. */
  #emit(kind, value) {
    const listeners = this.#listeners[kind];
    for (const listener of listeners) queueMicrotask(() => listeners.has(listener) && listener(value));
  }

  get #storageName() {
    return `voiceagents:${this.#url}:resume`;
  }

  get #resumeKey() {
    return this.#options.storage?.getItem(this.#storageName);
  }

  set #resumeKey(key) {
    if (key) this.#options.storage?.setItem(this.#storageName, key);
    else this.#options.storage?.removeItem(this.#storageName);
  }
}
