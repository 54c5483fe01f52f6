// Between the sound card's rate and the server's.

const ZERO_CROSSINGS = 12;
const PHASES = 128;
const INPUT_RATE = 16000;
// One window of the server's voice detector, so that no sample waits there for the next frame.
const FRAME_SIZE = 512;

/** A windowed-sinc filter that turns a stream at one rate into a stream at another. */
export class Resampler {
  constructor(from, to) {
    const cutoff = 0.94 * Math.min(1, to / from);
    this.step = from / to;
    this.half = Math.ceil(ZERO_CROSSINGS / cutoff);
    this.kernels = Array.from({ length: PHASES + 1 }, (_, phase) =>
      Float32Array.from({ length: 2 * this.half }, (_, tap) => {
        const x = Math.PI * (tap - this.half + 1 - phase / PHASES);
        const window = 0.5 + 0.5 * Math.cos(x / this.half);
        return x ? (window * Math.sin(cutoff * x)) / x : cutoff;
      }),
    );
    // Each sample is stored twice, so that the latest are always in one run.
    this.ring = new Float32Array(4 * this.half);
    this.oldest = 0;
    this.position = 1;
  }

  /** True while `read` needs another input sample first. */
  get hungry() {
    return this.position >= 1;
  }

  write(sample) {
    const size = 2 * this.half;
    this.ring[this.oldest] = this.ring[this.oldest + size] = sample;
    this.oldest = (this.oldest + 1) % size;
    this.position -= 1;
  }

  read() {
    const kernel = this.kernels[Math.round(this.position * PHASES)];
    let sum = 0;
    for (let tap = 0; tap < kernel.length; tap++) sum += kernel[tap] * this.ring[this.oldest + tap];
    this.position += this.step;
    return sum;
  }
}

/** Makes the server's PCM16 frames from a microphone's samples. */
export class Framer {
  constructor(rate, onFrame) {
    this.rate = rate;
    this.resampler = new Resampler(rate, INPUT_RATE);
    this.onFrame = onFrame;
    this.frame = new Int16Array(FRAME_SIZE);
    this.filled = 0;
  }

  push(samples) {
    for (const sample of samples) {
      this.resampler.write(sample);
      while (!this.resampler.hungry) {
        this.frame[this.filled++] = 32767 * Math.max(-1, Math.min(1, this.resampler.read()));
        if (this.filled === FRAME_SIZE) {
          this.onFrame(this.frame.slice());
          this.filled = 0;
        }
      }
    }
  }
}
