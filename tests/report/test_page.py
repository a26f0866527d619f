"""The page, in a real browser."""

import os
from dataclasses import replace

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from npufleet import samples
from npufleet.results.findings import Finding
from npufleet.results.records import Detection, Evidence, InputResult, Npu
from support import needs
from support.sweeps import cell, failed, save

FLAGS = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
FLAGS += ["disable-component-update", "disable-sync", "window-size=1280,900"]


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = needs.program("chromium", "chromium")
    for flag in FLAGS + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(needs.program("chromedriver", "chromium-driver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


def visit(site, browser, run):
    """From a folder of its own, so that the page can lean on no other file."""
    site.json("report", run, "-o", "alone/page.html")
    browser.get((site.folder / "alone/page.html").as_uri())
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_fifty_boards_fit_and_sort_with_failures_last(site, browser):
    results = [cell([float(n * 7 % 50 + 1)] * 2, f"board-{n}") for n in range(50)]
    results[3] = failed(results[3])
    visit(site, browser, save("run", results))
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    rows = "[...document.querySelectorAll('.headline tbody tr')]"
    times = sorted(result.typical_ms for result in results if result.typical_ms)
    for order in (times, times[::-1]):
        browser.find_elements(By.CSS_SELECTOR, ".headline th")[1].click()
        shown = browser.execute_script(f"return {rows}.map(row => row.cells[1].dataset.value)")
        assert shown == [*map(str, order), None]


def test_names_labels_and_logs_stay_text(site, browser):
    text = "\"'></title></pre></script><i id=injected>{{ 7 * 7 }}</i>"
    found = InputResult(input=text, picture="a.jpg", detections=(Detection(0, text, 1, (0, 0, 1, 1)),))
    result = replace(
        cell(board=text, model=text, bsp=text),
        npu=Npu("proven", cpu_ops={text: 1}, evidence=(Evidence(text, text, {text: text}),)),
        findings=(Finding(text, "warning", text, text),),
        inputs=(found,),
        log="a.log",
    )
    save("run", [result, failed(cell(), message=text)])
    (site.folder / "run/a.log").write_text(text)
    (site.folder / "run/a.jpg").write_bytes(samples.PHOTO.read_bytes())
    visit(site, browser, "run")
    assert not browser.find_elements(By.TAG_NAME, "i")
    assert browser.title.startswith(text)
    assert browser.find_element(By.TAG_NAME, "pre").get_attribute("textContent") == text
    picture = browser.find_element(By.TAG_NAME, "img")
    assert picture.get_attribute("alt") == f"1 {text}"
    assert picture.get_property("naturalWidth") > 0


def test_on_a_phone_nothing_of_a_trend_is_cut_off_and_its_verdicts_lie_under_their_chart(site, browser):
    for name, ms in (("1", 5.0), ("2", 50.0)):
        save(name, [cell([ms] * 9, model="a_detector_with_a_long_name")])
    site.json("report", "--trend", "1", "2", "-o", "trend.html")
    phone = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        browser.get((site.folder / "trend.html").as_uri())
        cells = [found.rect for found in browser.find_elements(By.CSS_SELECTOR, ".began td")]
        spans = "return [...document.querySelectorAll('.trend svg')].map(svg => svg.getScreenCTM().e)"
        starts = browser.execute_script(spans)
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert cells and max(box["x"] + box["width"] for box in cells) <= phone["width"]
    assert len(starts) == 2 and starts[0] == starts[1]
