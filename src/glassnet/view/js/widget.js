// The anywidget module: a figure whose frame is shared with Python.

import { joinChannel } from "./channel.js";
import { html } from "./dom.js";
import { figureView } from "./figure.js";
import { mount } from "./mount.js";

/**
 * @typedef {object} WidgetModel
 * @property {(name: string) => any} get
 * @property {(name: string, value: unknown) => void} set
 * @property {(event: string, listener: () => void) => void} on
 * @property {() => void} save_changes
 */

export default {
  /** @param {{ model: WidgetModel }} context */
  initialize({ model }) {
    const life = new AbortController();
    const current = () => model.get("frame");
    /** @param {number} frame */
    const send = (frame) => {
      model.set("frame", frame);
      model.save_changes();
    };
    const tell = joinChannel(model.get("channel"), send, current, life.signal);
    model.on("change:frame", () => tell(current()));
    return () => life.abort();
  },

  /** @param {{ model: WidgetModel, el: HTMLElement }} context */
  render({ model, el }) {
    const life = new AbortController();
    mount(el.appendChild(html("div")), figureView, model.get("packed"), life.signal);
    return () => life.abort();
  },
};
