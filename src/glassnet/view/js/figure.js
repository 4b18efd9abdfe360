// The view that `show` makes: panels side by side under one slider.

import { joinChannel } from "./channel.js";
import { html } from "./dom.js";
import { Panel } from "./panel.js";
import { Slider } from "./slider.js";

/** @import { PanelSpec } from "./panel.js" */

/**
 * @param {{ title: string, frameLabel: string, frameCount: number, frame: number, channel: string,
 *   panels: PanelSpec[] }} spec
 * @param {AbortSignal} signal
 */
export function figureView(spec, signal) {
  const panels = spec.panels.map((panel) => new Panel(panel));
  /** @type {(frame: number) => void} */
  let tell = () => {};
  /** @param {number} frame */
  const show = (frame) => {
    for (const panel of panels) panel.show(frame);
    tell(frame);
  };
  const slider = new Slider(spec.frameLabel, spec.frameCount, show, signal);
  slider.set(spec.frame);
  tell = joinChannel(
    spec.channel,
    (frame) => slider.set(frame),
    () => slider.frame,
    signal,
  );
  return html(
    "div",
    { class: "view" },
    spec.title && html("h2", {}, spec.title),
    slider.element,
    html("div", { class: "panels" }, ...panels.map((panel) => panel.element)),
  );
}
