// Runs on the audio thread, at the sound card's own rate.

import { Framer, Resampler } from "./resampler.js";

const FADE = 0.004; // seconds; a sound that stops dead clicks

class Capture extends AudioWorkletProcessor {
  framer = new Framer(sampleRate, (frame) => this.port.postMessage(frame));

  process([[samples = []]]) {
    this.framer.push(samples);
    return true;
  }
}

/** Plays PCM16 the moment it is posted. `null` drops what is left. */
class Playback extends AudioWorkletProcessor {
  constructor({ processorOptions: { rate } }) {
    super();
    this.resampler = new Resampler(rate, sampleRate);
    this.fadeLength = Math.round(FADE * rate);
    this.queue = [];
    this.played = 0; // of the first in the queue
    this.port.onmessage = ({ data }) => (data ? this.queue.push(new Int16Array(data)) : this.clear());
  }

  clear() {
    const fading = (_, i) => this.next() * (1 - i / this.fadeLength);
    this.queue = [Int16Array.from({ length: this.fadeLength }, fading)];
    this.played = 0;
  }

  next() {
    while (this.played === this.queue[0]?.length) {
      this.queue.shift();
      this.played = 0;
    }
    return this.queue.length ? this.queue[0][this.played++] : 0;
  }

  process(_, [[out]]) {
    for (let i = 0; i < out.length; i++) {
      while (this.resampler.hungry) this.resampler.write(this.next() / 32768);
      out[i] = this.resampler.read();
    }
    return true;
  }
}

registerProcessor("capture", Capture);
registerProcessor("playback", Playback);
