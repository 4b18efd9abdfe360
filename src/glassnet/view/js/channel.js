// Keeping the frame the same in every copy of a figure, and in its widget.

/**
 * @param {string} name
 * @param {(frame: number) => void} onframe Called when another member moves.
 * @param {() => number} current
 * @param {AbortSignal} signal
 * @returns {(frame: number) => void} Tells the other members.
 */
export function joinChannel(name, onframe, current, signal) {
  if (!name) return () => {};
  const type = `glassnet-${name}`;
  /** @param {number | null} frame Null asks the others for theirs. */
  const tell = (frame) => dispatchEvent(new CustomEvent(type, { detail: { frame, from: onframe } }));
  /** @param {Event} event */
  const hear = (event) => {
    const { frame, from } = /** @type {CustomEvent} */ (event).detail;
    if (from === onframe) return;
    if (frame === null) tell(current());
    else if (frame !== current()) onframe(frame);
  };
  addEventListener(type, hear, { signal });
  tell(null);
  return tell;
}
