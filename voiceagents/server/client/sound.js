// The microphone and the loudspeaker of one call.

import { Framer } from "./resampler.js";

export const OUTPUT_RATE = 24000;
const MOST_UNREAD = 500; // of a track's 10 ms pieces, so that a busy page loses no speech
const WAKE_MS = 2000;
const MICROPHONE_FAULTS = { NotAllowedError: "denied", SecurityError: "denied", NotFoundError: "missing" };

/** The two ends of the audio thread. */
export async function makeNodes(context) {
  await context.audioWorklet.addModule(new URL("worklet.js", import.meta.url));
  return {
    capture: new AudioWorkletNode(context, "capture", {
      numberOfOutputs: 0,
      channelCount: 1,
      channelCountMode: "explicit",
    }),
    playback: new AudioWorkletNode(context, "playback", {
      numberOfInputs: 0,
      outputChannelCount: [1],
      processorOptions: { rate: OUTPUT_RATE },
    }),
  };
}

/** Where a browser offers it, this skips the queue between a track and the audio thread. */
async function readDirectly(track, onFrame) {
  const { readable } = new MediaStreamTrackProcessor({ track, maxBufferSize: MOST_UNREAD });
  const reader = readable.getReader();
  let framer, piece;
  while ((piece = (await reader.read()).value)) {
    const samples = new Float32Array(piece.numberOfFrames);
    piece.copyTo(samples, { planeIndex: 0, format: "f32-planar" });
    if (framer?.rate !== piece.sampleRate) framer = new Framer(piece.sampleRate, onFrame);
    piece.close();
    framer.push(samples);
  }
}

export class Sound {
  // Browsers give a page on plain HTTP neither microphone nor audio thread, but for localhost.
  #context = isSecureContext ? new AudioContext({ latencyHint: "interactive" }) : undefined;
  #lifetime = new AbortController();
  #handlers;
  #nodes;
  #track;
  #source;
  #asking;
  #muted = false;

  /** `handlers` has `frame(samples)`, `microphone(state)` and `sound(state)`. */
  constructor(handlers) {
    this.#handlers = handlers;
    this.ready = this.#context && this.#open();
  }

  async #open() {
    // Safari suspends a context for a phone call or another app, and does not resume it.
    const { signal } = this.#lifetime;
    const changed = () => {
      this.#tell("sound", this.#running ? "on" : "blocked");
      this.#resume();
    };
    this.#context.addEventListener("statechange", changed, { signal });
    document.addEventListener("visibilitychange", () => this.#resume(), { signal });
    for (const gesture of ["click", "keydown"]) {
      addEventListener(gesture, () => this.#running || this.wake(), { signal, capture: true });
    }
    this.#resume(); // now, while the click that began the call still counts
    this.#nodes = await makeNodes(this.#context);
    this.#nodes.capture.port.onmessage = ({ data }) => this.#tell("frame", data);
    this.#nodes.playback.connect(this.#context.destination);
  }

  #tell(what, value) {
    if (!this.#lifetime.signal.aborted) this.#handlers[what](value);
  }

  get #running() {
    return this.#context?.state === "running";
  }

  #resume() {
    return this.#running ? undefined : this.#context?.resume().catch(() => {});
  }

  /** Sound that stays off is "blocked" if a click may yet help, and otherwise "unavailable". */
  async wake() {
    const hopeless = !this.#context || navigator.userActivation?.isActive;
    await Promise.race([this.#resume(), new Promise((done) => setTimeout(done, WAKE_MS))]);
    this.#tell("sound", this.#running ? "on" : hopeless ? "unavailable" : "blocked");
  }

  async listen() {
    if (!this.#context) return this.#tell("microphone", "insecure");
    if (this.#track) return;
    this.#asking ??= this.#ask().catch(({ name }) => this.#lose(MICROPHONE_FAULTS[name] ?? "failed"));
    await this.#asking;
    this.#asking = undefined;
  }

  async #ask() {
    await this.ready;
    if (this.#lifetime.signal.aborted) return;
    this.#tell("microphone", "asking");
    const stream = await navigator.mediaDevices.getUserMedia({
      audio: { echoCancellation: true, noiseSuppression: true, channelCount: 1, latency: 0 },
    });
    [this.#track] = stream.getTracks();
    if (this.#lifetime.signal.aborted) return this.#lose("off"); // it ended during the prompt
    this.#track.onended = () => this.#lose("lost");
    if (window.MediaStreamTrackProcessor) {
      readDirectly(this.#track, (frame) => this.#tell("frame", frame)).catch(this.#track.onended);
    } else {
      this.#source = this.#context.createMediaStreamSource(stream);
      this.#source.connect(this.#nodes.capture);
    }
    this.#resume(); // opening a microphone can interrupt the loudspeaker
    this.mute(this.#muted);
  }

  #lose(state) {
    this.#track?.stop();
    this.#source?.disconnect();
    this.#track = this.#source = undefined;
    this.#tell("microphone", state);
  }

  /** Silence is still sent, so that a turn under way ends as usual. */
  mute(muted) {
    this.#muted = muted; // it may be asked for before the microphone is open
    if (!this.#track) return;
    this.#track.enabled = !muted;
    this.#tell("microphone", muted ? "muted" : "on");
  }

  play(pcm) {
    if (this.#running) this.#nodes?.playback.port.postMessage(pcm, [pcm]);
  }

  clear() {
    this.#nodes?.playback.port.postMessage(null);
  }

  /** The microphone closes at once, and what is queued gets `ms` to play. */
  close(ms) {
    this.#lifetime.abort();
    this.#lose("off");
    if (!ms) this.clear();
    setTimeout(() => this.#context?.close(), ms);
  }
}
