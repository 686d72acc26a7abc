"""The page in a real browser, and the trace in the engine of Chromium's Performance panel."""

import json
from xml.etree import ElementTree

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from helpers.browser import chromium, show
from helpers.graphs import program
from helpers.paths import DIGITS, command
from npuc.dialects.text import print_module
from npuc.frontends import read_module
from npuc.runtime import profiler, sync

NASTY = "</title></script><img src=x onerror=alert(1)> & co"
READ_TRACE = """
const [text, done] = arguments;
import("./models/trace/trace.js").then(async (trace) => {
  const model = trace.TraceModel.Model.createWithAllHandlers();
  await model.parse(JSON.parse(text).traceEvents ?? JSON.parse(text));
  const data = model.parsedTrace().data ?? model.parsedTrace();
  const threads = [...data.Renderer.processes.values()].flatMap((p) => [...p.threads.values()]);
  const tracks = threads.map((t) => [t.name, t.entries.length, t.tree.maxDepth]);
  return [data.Meta.traceBounds.range, tracks];
}).then(done, (error) => done(String(error)));
"""
COUNT_COLOURS = """
const [png, done] = arguments;
createImageBitmap(new Blob([Uint8Array.from(atob(png), (c) => c.charCodeAt(0))])).then((image) => {
  const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d");
  canvas.drawImage(image, 0, 0);
  const { data } = canvas.getImageData(0, 0, image.width, image.height), counts = {};
  for (let at = 0; at < data.length; at += 4) {
    const rgb = data.slice(at, at + 3);
    if (Math.max(...rgb) - Math.min(...rgb) > 60) counts[rgb] = (counts[rgb] ?? 0) + 1;
  }
  done(counts);
});
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver


def profile(folder, model, *flags):
    files = "--report", folder / "p.html", "--trace", folder / "t.json"
    done = command("npuc", "estimate", model, "--json", *files, *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def column(browser, number):
    cells = browser.find_elements("css selector", f"#layers td:nth-child({number})")
    return [cell.get_attribute("textContent") for cell in cells]


def test_the_page_shows_the_figures_sorts_and_keeps_names_as_text(browser, tmp_path):
    lines = print_module(
        read_module(DIGITS.read_bytes(), "", {}), weights=True, flat=True
    ).splitlines()
    named = [
        f'{x.rpartition(" from ")[0]} from "{NASTY}"' if "graph.conv" in x else x for x in lines
    ]
    (tmp_path / "m.mlir").write_text("\n".join(named))
    figures = profile(tmp_path, tmp_path / "m.mlir", "--target-npu", "axon", "-O1")
    show(browser, tmp_path / "p.html")
    words = browser.find_element("tag name", "body").text
    for expected in (
        f"{figures['cycles']:,} cycles",
        figures["accuracy"]["statement"],
        f"{figures['energy_uj']:.1f} µJ",
        "Axon leaves softmax to its CPU",
        "width 2 fills 2 of 8 lanes",
        NASTY,
    ):
        assert expected in words
    assert not browser.find_elements("tag name", "img")

    cycles = sorted(layer["cycles"] for layer in figures["layers"])
    assert column(browser, 5) == [f"{n:,}" for n in reversed(cycles)]
    heading = browser.find_element("css selector", "#layers th:nth-child(7) button")
    macs = [f"{n:,}" for n in sorted(layer["macs"] for layer in figures["layers"])]
    for expected in (macs[::-1], macs):
        heading.click()
        assert column(browser, 7) == expected

    dots = browser.find_elements("css selector", "#roofline circle[data-tip]")
    assert len(dots) == sum(layer["macs"] > 0 for layer in figures["layers"])
    bars = browser.find_elements("css selector", "#timeline rect")
    widest = max(bars, key=lambda bar: bar.rect["width"])
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", widest)
    ActionChains(browser).move_to_element(widest).perform()
    assert NASTY in browser.find_element("id", "tip").text
    width = widest.rect["width"]
    browser.find_element("css selector", "#timeline input").send_keys("\ue014" * 2)  # Right arrows.
    assert widest.rect["width"] == pytest.approx(2 * width, 0.02)


def read_trace(browser, path):
    browser.get("devtools://devtools/bundled/devtools_app.html")
    found = browser.execute_async_script(READ_TRACE, path.read_text())
    browser.get("about:blank")
    browser.get_log("browser")
    return found


def test_a_trace_reader_finds_every_span_of_the_runtimes_profiler(browser, tmp_path):
    with (
        profiler.profile(file=(path := tmp_path / "t.json")),
        sync.create_queue(program(DIGITS), worker_num=4) as (submitter, receiver),
    ):
        for _ in range(6):
            submitter.submit(submitter.allocate())
        submitter.close()
        list(receiver)
    _, threads = read_trace(browser, path)
    assert sum(n for _, n, _ in threads) == sum(
        x["ph"] == "X" for x in json.loads(path.read_text())
    )


@pytest.mark.parametrize("flags", [("--target-npu", "axon"), ("--set", "memories.sram.size=2KiB")])
def test_a_trace_reader_finds_one_flat_track_for_each_engine(browser, tmp_path, flags):
    figures = profile(tmp_path, DIGITS, *flags)
    length, threads = read_trace(browser, tmp_path / "t.json")
    assert length == pytest.approx(figures["latency_us"], abs=0.002)
    assert {name for name, _, _ in threads} == {"(driver)", *figures["engines"]}
    assert sum(n for name, n, _ in threads if name != "(driver)") == figures["instructions"]
    assert {depth for _, _, depth in threads} == {1}


def test_the_text_lists_the_costliest_layers_and_advice_that_follows_the_machine():
    def printed(*flags):
        return command("npuc", "estimate", DIGITS, "--target-npu", "axon", "-O1", *flags).stdout

    text = printed()
    assert "costliest layers" in text and "limited by" in text
    assert "width 2 fills 2 of 8 lanes" in text
    narrow = printed("--set", "engines.npu.units.mac.cost.row_lanes=2")
    assert "fills" not in narrow and "has changed since its calibration" in narrow


def coloured_pixels(element):
    """How many pixels of a screenshot have each strong colour."""
    return element.parent.execute_async_script(COUNT_COLOURS, element.screenshot_as_base64)


@pytest.mark.parametrize(
    ("flag", "sections"),
    [("--report", {"timeline", "roofline", "frontier"}), ("--analyze-memory", {"memory0"})],
)
def test_each_figure_is_saved_alone_and_looks_the_same(flag, sections, browser, tmp_path):
    page, model = tmp_path / "p.html", tmp_path / "a<b&c.tflite"
    model.write_bytes(DIGITS.read_bytes())
    verb = ["estimate"] if flag == "--report" else ["compile", "-o", tmp_path / "m.enf"]
    command("npuc", *verb, model, "--target-npu", "axon", flag, page)
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    show(browser, page)
    assert not browser.find_elements("xpath", "//*[name()='svg'][not(ancestor::figure)]")
    expected = {}
    for figure in browser.find_elements("tag name", "figure"):
        section = figure.find_element("xpath", "..")
        title = f"{browser.title}: {section.find_element('tag name', 'h2').text}"
        words = [x.text for x in figure.find_elements("css selector", "text, .keys span")]
        path = tmp_path / f"{section.get_attribute('id')}.svg"
        browser.execute_script("arguments[0].querySelector('label')?.remove()", figure)
        expected[path] = {title, *words}, coloured_pixels(figure)
        figure.find_element("css selector", ".save").click()
        WebDriverWait(browser, 60, 0.05).until(lambda _, path=path: path.exists())
    assert {path.stem for path in expected} >= sections
    for path, (words, colours) in expected.items():
        assert words <= {x.text for x in ElementTree.parse(path).findall(".//{*}text")}
        browser.get(path.as_uri())
        alone = coloured_pixels(browser.find_element("css selector", ":root"))
        assert sum(alone.values()) == pytest.approx(sum(colours.values()), rel=0.15)
        assert {rgb for rgb, count in colours.items() if count > 1000} <= alone.keys()
