"""What a visitor does and reads, for the tests of the page."""

import numpy as np

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}

# The test gives the frames and their times, so nothing here depends on this machine's speed.
OWN_FRAMES = """
let [pending, now, seed] = [undefined, 0, 1];
window.requestAnimationFrame = callback => { pending = callback; };
window.frames_ = (count, rate) => { for (let i = 0; i < count; i++) pending(now += 1000 / rate); };
Math.random = () => (seed = seed * 16807 % 2147483647) / 2147483647;
"""


def run(page, seconds, rate=5):
    page.evaluate(f"frames_({round(seconds * rate)}, {rate})")


def readout(page, name):
    page.evaluate("dispatchEvent(new Event('resize')); frames_(1, 1)")  # Too late a frame to step.
    return page.locator(f"[data-readout='{name}']:visible").inner_text()


def number(page, name):
    return float(readout(page, name).split()[0])


def middle_of_stage(page):
    box = page.locator(".stage:visible").first.bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def drag(page, points, finger=False):
    first, *rest = np.asarray(points).tolist()
    if finger:
        session = page.context.new_cdp_session(page)
        for kind, touches in [("Start", [first]), *(("Move", [each]) for each in rest), ("End", [])]:
            event = {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y} for x, y in touches]}
            session.send("Input.dispatchTouchEvent", event)
    else:
        page.mouse.move(*first)
        page.mouse.down()
        for point in rest:
            page.mouse.move(*point)
        page.mouse.up()
