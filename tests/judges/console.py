"""Uses the console in headless Chromium. The server's folder is examples/warehouse, below the working folder.

usage: console.py URL TOKEN [FOLDER_FOR_SCREENSHOTS]
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.ui import Select, WebDriverWait

URL, TOKEN, *PICTURES = sys.argv[1:]
FOLDER = Path("examples/warehouse")
MARKUP = "<img src=x onerror=alert(1)>"

options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
for flag in [
    "headless",
    "no-sandbox",
    "disable-dev-shm-usage",
    "disable-background-networking",
    "window-size=1440,1000",
]:
    options.add_argument(f"--{flag}")
options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
browser = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def until(what: str, holds: Callable[[], object]) -> object:
    waiting = WebDriverWait(browser, 60, 0.1, [StaleElementReferenceException])
    try:
        return waiting.until(lambda _: holds())
    except TimeoutException:
        page = browser.find_element(By.TAG_NAME, "body").text
        raise AssertionError(f"no {what}: {browser.get_log('browser')}\n{page[-900:]!r}") from None


def matching(selector: str, text: str) -> WebElement | None:
    found = browser.find_elements(By.CSS_SELECTOR, selector)
    return next((own for own in found if text in own.get_property("textContent") and own.is_displayed()), None)


def see(selector: str, text: str = "") -> WebElement:
    return until(f"{selector} with {text!r}", lambda: matching(selector, text))


def click(selector: str, text: str = "") -> None:
    until(f"click on {selector} with {text!r}", lambda: (own := matching(selector, text)) and not own.click())


def press(*keys: str) -> None:
    browser.switch_to.active_element.send_keys(*keys)


def picture(name: str) -> None:
    for folder in PICTURES:
        browser.save_screenshot(Path(folder) / f"{name}.png")


def open_job(path: str) -> None:
    click(".bar a", "Jobs")
    click("td a", path)
    see("h1", path)


def log_in() -> None:
    browser.get(URL)
    see(".login input").send_keys("wrong", Keys.ENTER)
    see(".login", "not this server's")
    press(TOKEN, Keys.ENTER)
    see("h1", "Jobs")


def run_with_a_parameter_and_open_its_rejects() -> None:
    open_job("nightly.yaml")
    see(".diagnostics", "No mistake found")
    for day in ["2026-03-01", "2026-03-02"]:
        open_job("nightly.yaml")
        see("input[name=day]").clear()
        see("input[name=day]").send_keys(day, Keys.ENTER)
        see(".head .badge", "committed")
        see(".figures", day)
    picture("run")
    until("opened node", lambda: not see(".node[aria-label=keyed]").send_keys(Keys.ENTER))
    see("#opened", "keyed.rejects")
    see("#opened th", "reject_reason")
    picture("rejects")
    open_job("nightly.yaml")
    until("bar for each run", lambda: len(browser.find_elements(By.CSS_SELECTOR, ".chart rect")) == 4)
    see(".graph")
    picture("job")


def trace_a_column() -> None:
    click("a", "Lineage")
    click(".columns button", "amount")
    see("#traced", "quantity * list_price")
    for source in ["sales", "products"]:
        see("#traced .node.ok", source)
    picture("lineage")


def watch_and_stop_a_run() -> None:
    rows = "{type: generate, rows: 100000000000, columns: {id: '@INROWNUM'}}"
    rest = "b: {type: tail, input: a}, c: {type: write_file, input: b, path: last.csv}"
    (FOLDER / "endless.yaml").write_text(f"stages: {{a: {rows}, {rest}}}")
    open_job("endless.yaml")
    click("button", "Run")
    see(".label", "/s")
    first = browser.execute_script("return document.querySelector('.figures').textContent")
    until("new counts", lambda: see(".figures").get_property("textContent") != first)
    picture("running")
    click("button", "Stop")
    see(".head .badge", "stopped")
    see(".trouble", "nothing was committed")


def resume_a_sequence_and_search_its_log() -> None:
    steps = f"say: {{type: command, run: [echo, '{MARKUP}']}}, read: {{type: command, run: [cat, mended], after: say}}"
    (FOLDER / "broken.yaml").write_text(f"steps: {{{steps}}}")
    open_job("broken.yaml")
    browser.execute_script("arguments[0].click(); arguments[0].click()", see("button", "Run"))
    see(".trouble", "cat ended with")
    assert not browser.find_element(By.ID, "notice").is_displayed(), "the second click was sent"
    picture("failed")
    (FOLDER / "mended").touch()
    click("button", "Resume")
    see(".head .badge", "committed")
    see("td", "before")
    press("gl")
    see("input[name=search]").send_keys("onerror", Keys.ENTER)
    see("td", MARKUP)
    until("one entry", lambda: len(browser.find_elements(By.CSS_SELECTOR, "tbody tr")) == 1)
    assert not browser.find_elements(By.CSS_SELECTOR, "main img")
    click(".bar a", "Runs")
    Select(see("select[name=status]")).select_by_value("stopped")
    until("one run", lambda: len(browser.find_elements(By.CSS_SELECTOR, "tbody tr")) == 1 and matching("td", "endless"))
    click(".bar a", "Schedules")
    see("tr", "paused")
    picture("schedules")


def edit_a_job() -> None:
    click(".bar a", "Jobs")
    see("td a", "broken.yaml")
    picture("jobs")
    see("input[name=name]").send_keys("new", Keys.ENTER)
    see(".diagnostics", "No mistake found")
    see("textarea").send_keys(Keys.CONTROL, Keys.END)
    press("  more:\ntype: transform\ninput: rows\nset:\ntwice: idd")
    see(".diagnostics", 'did you mean "id"')
    see(".fault", "idd")
    press(Keys.BACKSPACE * 2)
    see(".suggestions li", "IsNull(")
    picture("editor")
    press(Keys.TAB, " ")
    see(".suggestions li", "times")
    press(Keys.DOWN * 3, Keys.ENTER, "21")
    see(".diagnostics", "no stage reads its rows")
    click(".node", "more")
    see("td", "63")
    press(Keys.ESCAPE)
    see("textarea").send_keys(Keys.CONTROL, "s")
    see(".head", "Saved")
    assert (FOLDER / "new.yaml").read_text().endswith("      twice: id * 21")


def change_the_theme() -> None:
    colours = set()
    for theme in ["light", "dark"]:
        click("#theme")
        see("#theme", theme)
        colours.add(browser.find_element(By.TAG_NAME, "html").value_of_css_property("background-color"))
    assert len(colours) == 2
    picture("dark")


try:
    log_in()
    browser.get_log("browser")
    run_with_a_parameter_and_open_its_rejects()
    trace_a_column()
    watch_and_stop_a_run()
    resume_a_sequence_and_search_its_log()
    edit_a_job()
    change_the_theme()
    assert browser.get_log("browser") == []
finally:
    browser.quit()
