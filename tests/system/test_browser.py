"""The page of occ audit --html, in headless Chromium."""

import re
import shutil

import pytest
from audited_job import JOB, launch, trace
from harness import occ, occ_json
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

MARKUP = "</code></li></script><img src=x onerror=\"document.title='run'\"><!-- &amp; ]]>"
LONG = "void gemm<" + ", ".join(f"tile<{n}, half>" for n in range(60)) + ">(float*)"
SIBLING = LONG.replace("tile<59", "tile<64")


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in "headless", "no-sandbox", "disable-background-networking", "window-size=1280,900":
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def rows(browser, tmp_path):
    """Opens the page, and gives the same audit's JSON."""
    launches = [launch(name, 120, cooperative=True) for name in (MARKUP, LONG, SIBLING)]
    build = shutil.copy(JOB, tmp_path / "<b>job&.o")
    inputs = trace(tmp_path, launch("synced", 264), launch("polling", 240), *launches), build
    page = tmp_path / "report.html"
    found = occ_json("audit --catalog --html", page, *inputs, status=1)
    browser.get(page.as_uri())
    yield found
    assert browser.get_log("browser") == []


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def matrix(browser):
    """Each row as a map from heading to text."""
    script = "return [...document.querySelectorAll('#matrix tr')].map(row => [...row.cells].map(cell => cell.textContent))"  # noqa: E501
    headings, *lines = browser.execute_script(script)
    return [dict(zip(headings, line, strict=True)) for line in lines]


def sort_by(browser, heading):
    button = browser.find_element(By.XPATH, f"//th/button[.='{heading}']")
    browser.execute_script("arguments[0].scrollIntoView({inline: 'end', block: 'center'})", button)
    button.click()


def test_it_needs_no_other_file(browser, rows):
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert find(browser, "[src], link, [href]:not([href^='#'])") == []


def test_names_are_whole_and_stay_text(browser, rows):
    names = {row["demangled"] for row in rows}
    assert {MARKUP, LONG} <= names
    assert {row["family"] for row in matrix(browser)} == {row["family"] for row in rows}
    assert {e.get_property("textContent") for e in find(browser, ".card code")} >= names
    assert browser.title != "run"
    assert find(browser, "img, .inputs b") == []
    assert "<b>job&.o" in find(browser, ".inputs")[0].text
    assert browser.execute_script("return document.body.scrollWidth <= innerWidth")


def test_the_matrix_has_the_jsons_figures(browser, rows):
    shown = {row["family"]: row for row in matrix(browser)}
    assert shown["synced"]["h20"] == "\u2715 156"
    assert shown["polling"]["h20"] == "? 156"
    assert shown["dynamic"]["h20"] == "78\u2013156"
    for row in rows:
        figures = shown[row["family"]][row["device"]].split()[-1].split("\u2013")
        assert (int(figures[0]), int(figures[-1])) == (row["capacity"], row["capacity_max"])


def test_it_sorts(browser, rows):
    assert matrix(browser)[0]["finding"] == "too large"
    sort_by(browser, "blocks")
    assert [row["blocks"] for row in matrix(browser)] == ["120", "120", "240", "264", "", ""]
    sort_by(browser, "blocks")
    assert [row["blocks"] for row in matrix(browser)] == ["264", "240", "120", "120", "", ""]
    sort_by(browser, "h20")
    least = [int(re.search(r"\d+", row["h20"])[0]) for row in matrix(browser)]
    assert least == sorted(least)
    assert least[0] < least[-1]


def test_the_header_names_the_gpu_and_the_share_and_a_click_shows_a_family(browser, tmp_path):
    launches = (launch(name, 240, cooperative=True) for name in (LONG, SIBLING))
    page = tmp_path / "report.html"
    occ("audit --sm-margin 20 --html", page, trace(tmp_path, *launches), status=1)
    browser.get(page.as_uri())
    assert re.search("H100.*leaving 20 SMs", find(browser, "header .heading")[0].text)
    (card,) = find(browser, ".card")
    assert "gemm" in card.text and "2 launches" in card.text
    members = find(card, "td.name")
    assert len(members) == 2 and not members[0].is_displayed()
    find(card, ".instances > summary")[0].click()
    assert members[0].text != members[1].text
    assert find(browser, "#matrix") == []


def test_it_filters(browser, rows):
    by_kernel, by_gpu = find(browser, "#by-kernel, #by-gpu")
    by_kernel.send_keys("POLL")
    assert [row["family"] for row in matrix(browser)] == ["polling"]
    by_kernel.send_keys(Keys.BACKSPACE * 4)
    by_gpu.send_keys("NVIDIA H100 PCIe (")
    assert list(matrix(browser)[0])[5:] == ["h100-pcie"]
    Select(browser.find_element(By.ID, "by-finding")).select_by_value("safe")
    cooperative = {row["family"] for row in rows if row.get("cooperative")}
    assert {row["family"] for row in matrix(browser)} == cooperative


def test_each_finding_has_its_chart(browser, rows):
    cards = find(browser, ".card")
    assert len(cards) == 6
    # The last two are limits, which are tightest on a GPU that runs their PTX.
    assert [len(find(card, "svg")) for card in cards] == [1, 1, 1, 1, 0, 0]
    assert find(cards[0], "svg")[0].is_displayed()
    assert cards[-1].get_property("open") is False
    find(browser, "#matrix td.name a")[-1].click()
    assert "only PTX (sm_90) can run" in cards[-1].text


def test_a_clean_audit_says_what_it_does_not_prove(browser, tmp_path):
    page = tmp_path / "report.html"
    page.write_text(occ("audit --device h20 --kernel plain --html -", JOB).stdout)
    browser.get(page.as_uri())
    assert "no proof" in browser.find_element(By.TAG_NAME, "body").text
    assert find(browser, "#matrix") == []
