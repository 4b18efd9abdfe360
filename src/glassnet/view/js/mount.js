// Putting a view into a page: its data unpacked, and its style kept apart in a shadow root.

import { html } from "./dom.js";
import { unpack } from "./tensor.js";

/** @typedef {(spec: any, signal: AbortSignal) => HTMLElement} View The signal says when to clean up. */

/**
 * @param {HTMLElement} host
 * @param {View} view
 * @param {string} json From `encode` in page.py.
 * @param {AbortSignal} signal
 */
export async function mount(host, view, json, signal) {
  const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
  const { spec, tensors, style } = JSON.parse(json);
  const unpacking = Object.keys(tensors).map(async (key) => [key, await unpack(tensors[key])]);
  const unpacked = Object.fromEntries(await Promise.all(unpacking));
  const data = JSON.parse(spec, (_, value) => (value?.$tensor ? unpacked[value.$tensor] : value));
  if (!signal.aborted) root.replaceChildren(html("style", {}, style), view(data, signal));
}

/**
 * An element that draws the JSON inside it whenever it enters a page, as notebooks move outputs about.
 * @param {string} tag
 * @param {View} view
 */
export function defineElement(tag, view) {
  if (customElements.get(tag)) return;
  customElements.define(
    tag,
    class extends HTMLElement {
      presence = new AbortController();

      connectedCallback() {
        this.presence = new AbortController();
        mount(this, view, this.querySelector("script")?.textContent ?? "", this.presence.signal);
      }

      disconnectedCallback() {
        this.presence.abort();
      }
    },
  );
}
