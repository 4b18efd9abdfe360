"""What the digits report costs to make, open and use, and the README's picture of it.

python benchmarks/viewer.py [PICTURE.png]
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import glassnet as gn

REPEATS = 7
# Each change ends with a forced layout, so that the time covers all but the browser's painting.
STEP_THROUGH = """slider => Array.from({ length: Number(slider.max) + 1 }, (_, frame) => {
  const start = performance.now();
  slider.value = frame;
  slider.dispatchEvent(new Event("input"));
  slider.getBoundingClientRect();
  return performance.now() - start;
})"""


def digit_network():
    x = gn.Input((1, 28, 28))
    h = gn.max_pool2d(gn.relu(gn.Conv2d(16, 3, padding="same", name="conv1")(x)), 2)
    h = gn.max_pool2d(gn.relu(gn.Conv2d(32, 3, padding="same", name="conv2")(h)), 2)
    h = gn.relu(gn.Dense(120, name="fc1")(gn.flatten(h)))
    return gn.Model(x, gn.Dense(10, name="fc2")(h), loss="cross_entropy")


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure_recording(images, labels):
    model = digit_network()

    def fit(record):
        return seconds(lambda: model.fit(images, labels, epochs=5, record=record, verbose=False))

    fit(False)  # compiles
    ratio = statistics.median(fit(True) / fit(False) for _ in range(REPEATS))
    print(f"record=True changes the time of 5 epochs by {ratio - 1:+.1%}")


def measure_page(page, path):
    def open_report():
        page.goto(path.as_uri())
        page.wait_for_function("document.body.firstElementChild.shadowRoot?.querySelector('.view')?.offsetHeight")

    print(f"opening: {statistics.median(seconds(open_report) for _ in range(REPEATS)):.2f} s")
    for name in ("Sample", "Snapshot"):
        times = page.get_by_role("slider", name=name).evaluate(STEP_THROUGH)
        print(f"changing the {name.lower()}: {statistics.median(times):.0f} ms, at most {max(times):.0f} ms")


def take_picture(page, path):
    page.get_by_role("slider", name="Sample").fill("0")
    page.get_by_role("slider", name="Sample").blur()
    page.evaluate("scrollTo(0, 0)")
    page.locator(".layers canvas").nth(4).hover(position={"x": 17, "y": 71})
    page.screenshot(path=path)


def main():
    train, (images, labels) = gn.read("mnist-sample"), gn.read("mnist-sample", split="test")
    model = digit_network()
    model.fit(*train, epochs=5, validation=0.1, record=True, verbose=False)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        print(f"making and saving: {seconds(lambda: model.inspect(images[:30], labels[:30]).save(path)):.2f} s")
        print(f"size: {path.stat().st_size / 1e6:.1f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 1128})
        measure_page(page, path)
        if sys.argv[1:]:
            take_picture(page, sys.argv[1])
        browser.close()
    measure_recording(*train)


if __name__ == "__main__":
    main()
