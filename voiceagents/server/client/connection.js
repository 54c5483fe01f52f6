// The socket of one call. It notices a silent network, and comes back by itself.

import { CallError } from "./errors.js";

// In seconds. They are counted and not timed, so that a frozen tab does not blame the network.
export const CONNECT_PATIENCE = 15;
const PATIENCE = 5; // the server pings every two

const [NORMAL, POLICY, TOO_BIG, DEAD] = [1000, 1008, 1009, 4408]; // close codes
const MOST_UNSENT = 64000; // bytes: two seconds of audio, after which it is too late to matter
const MOST_EARLY = 150; // frames of what is said while the call first connects
const TOO_MUCH = { text: "text_too_long", app_message: "bad_app_message" };

const utf8 = (text) => new TextEncoder().encode(text);
const hex = (text) => Array.from(utf8(text), (byte) => byte.toString(16).padStart(2, "0")).join("");
const isDeeper = (data, levels) =>
  data instanceof Object && (levels < 1 || Object.values(data).some((each) => isDeeper(each, levels - 1)));

export class Connection {
  #url;
  #handlers;
  #secrets;
  #socket;
  #clock;
  #terms; // the server's welcome
  #answered = false; // an agent has spoken up on this socket
  #finished = false; // the session has closed, so there is nothing to come back to
  #straggler = false; // a try to come back was given up, and may still reach the server
  #quietFor = 0;
  #lostFor;
  #grace = 0;
  #seen = 0;
  #early = [];
  #requests = new Map(); // until the server says what became of them

  /** `handlers` has `open()`, `audio(buffer)`, `event(object)`, `lost()` and `close(problem)`. */
  constructor(url, handlers) {
    this.#url = url;
    this.#handlers = handlers;
  }

  /** `secrets` may have a `token`, a `developer` key, and the key of a call to `resume`. */
  open(secrets) {
    this.#secrets = secrets;
    this.#clock = setInterval(() => this.#tick(), 1000);
    this.#dial();
  }

  #dial() {
    // Secrets travel as subprotocols, because URLs end up in logs.
    const { token, developer, resume } = this.#secrets;
    const secrets = [token && `token.${hex(token)}`, developer && `developer.${hex(developer)}`, resume && `resume.${resume}`];
    const socket = (this.#socket = new WebSocket(this.#url, ["voiceagents", "pong", ...secrets.filter(Boolean)]));
    this.#quietFor = 0;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      this.#handlers.open();
      this.#early?.forEach((frame) => socket.send(frame));
      this.#early = undefined;
    };
    socket.onmessage = ({ data }) => {
      this.#quietFor = 0;
      if (typeof data === "string") this.#read(JSON.parse(data));
      else this.#handlers.audio(data);
    };
    socket.onclose = ({ code, reason }) => {
      if (code === POLICY || code === TOO_BIG) this.#handlers.close(new CallError("refused", { message: reason }));
      else if (code === NORMAL) this.#handlers.close();
      else this.#lose();
    };
  }

  #tick() {
    if (this.#lostFor !== undefined && ++this.#lostFor > this.#grace) this.#handlers.close(new CallError("lost"));
    else if (!this.#socket) this.#dial();
    else if (++this.#quietFor > (this.#grace ? PATIENCE : CONNECT_PATIENCE)) this.#lose();
  }

  #lose() {
    this.#straggler = this.#lostFor !== undefined;
    this.#drop(DEAD);
    if (this.#finished) return this.#handlers.close();
    if (!this.#grace) return this.#handlers.close(new CallError(this.#terms ? "lost" : "unreachable"));
    this.#lostFor ??= 0;
    this.#handlers.lost();
  }

  #drop(code) {
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close(code);
    this.#socket = undefined;
    this.#answered = false;
  }

  #read(event) {
    if (event.seq <= this.#seen) return; // a resumed call's story is told again
    this.#seen = event.seq ?? this.#seen;
    switch (event.type) {
      case "ping":
        return this.send({ type: "pong" });
      case "received":
        return this.#settle(event.id);
      case "refused":
        if (event.reason === "replaced" && this.#straggler) return this.#lose();
        return event.id ? this.#settle(event.id, this.#refusal(event)) : this.#handlers.close(this.#refusal(event));
      case "resumable":
        [this.#secrets.resume, this.#grace] = [event.key, event.for];
        break;
      case "welcome":
        [this.#terms, this.#lostFor] = [event, undefined];
        break;
      case "agent_state":
        if (this.#answered) break;
        this.#answered = true;
        this.#requests.forEach((request) => this.#post(request));
        break;
      case "closed":
        this.#finished = true;
        break;
    }
    this.#handlers.event(event);
  }

  #refusal({ reason, message }) {
    if (reason === "bad_token" && this.#secrets.token) return new CallError("wrong_token");
    return new CallError(reason, reason === "call_over" ? {} : { message });
  }

  get #isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  /** For what is of no use later. */
  send(message) {
    if (this.#isOpen) this.#socket.send(JSON.stringify(message));
  }

  sendAudio(frame) {
    if (this.#isOpen && this.#socket.bufferedAmount < MOST_UNSENT) this.#socket.send(frame);
    else if (this.#early?.push(frame) > MOST_EARLY) this.#early.shift();
  }

  /** For what must arrive once or be given back. It is sent again on each new socket. */
  request(message) {
    return new Promise((resolve, reject) => {
      const id = Math.random().toString(36).slice(2) + Date.now().toString(36);
      const request = { id, text: JSON.stringify({ ...message, id }), resolve, reject };
      this.#requests.set(id, request);
      if (this.#answered) this.#post(request);
    });
  }

  #post({ id, text }) {
    // The server could not answer these: it would end the call, or fail to read the id.
    const message = JSON.parse(text);
    if (utf8(text).length > this.#terms.message_bytes || isDeeper(message.data, this.#terms.nesting)) {
      this.#settle(id, new CallError(TOO_MUCH[message.type]));
    } else if (this.#isOpen) this.#socket.send(text);
  }

  #settle(id, problem) {
    const request = this.#requests.get(id);
    this.#requests.delete(id);
    if (problem) request?.reject(problem);
    else request?.resolve();
  }

  /** Hangs up. No handler is called afterwards. */
  close(problem) {
    clearInterval(this.#clock);
    this.#drop(NORMAL);
    for (const id of [...this.#requests.keys()]) this.#settle(id, problem ?? new CallError("not_sent"));
  }
}
