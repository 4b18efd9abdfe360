// The control that steps through frames: a range input and a play button.

import { button, html } from "./dom.js";

const FRAME_MILLISECONDS = 350;

export class Slider {
  timer = 0;

  /**
   * @param {string} label
   * @param {number} count
   * @param {(frame: number) => void} onchange
   * @param {AbortSignal} signal
   * @param {(frame: number) => string} describe
   */
  constructor(label, count, onchange, signal, describe = (frame) => `${frame} / ${count - 1}`) {
    this.count = count;
    this.onchange = onchange;
    this.describe = describe;
    this.input = html("input", { type: "range", min: 0, max: count - 1, value: 0, "aria-label": label });
    this.input.addEventListener("input", () => this.set(this.frame));
    this.input.addEventListener("keydown", (event) => {
      if (event.key === " ") {
        event.preventDefault();
        this.play(!this.timer);
      }
      if (/^(Arrow|Page|Home|End| )/.test(event.key)) event.stopPropagation(); // Jupyter binds these too
    });
    this.button = button("Play", () => this.play(!this.timer));
    this.position = html("span", { class: "position" });
    const parts = [this.button, html("span", {}, label), this.input, this.position];
    this.element = html("div", { class: "slider" }, ...parts);
    this.element.hidden = count < 2;
    signal.addEventListener("abort", () => this.play(false));
  }

  get frame() {
    return this.input.valueAsNumber;
  }

  /** @param {number} frame */
  set(frame) {
    this.input.valueAsNumber = frame;
    this.position.textContent = this.describe(this.frame);
    this.input.setAttribute("aria-valuetext", this.position.textContent);
    this.onchange(this.frame);
  }

  /** @param {boolean} playing */
  play(playing) {
    clearInterval(this.timer);
    this.timer = playing ? setInterval(() => this.set((this.frame + 1) % this.count), FRAME_MILLISECONDS) : 0;
    this.button.textContent = playing ? "Pause" : "Play";
  }
}
