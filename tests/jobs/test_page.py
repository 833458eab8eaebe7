"""report.html of real jobs, as headless Chromium shows it."""
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from browser import Browser
from harness import FOUR_SPREAD, MARKING, SCHEDULE, TWO_RANKS, Job


class Dom(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.builder = ElementTree.TreeBuilder()
        self.feed(text.strip())
        self.root = self.builder.close()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("meta", "input"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)

    def section(self, name):
        return self.root.find(f".//section[@id='{name}']")

    def sections(self):
        return [section.get("id") for section in self.root.iter("section")]

    def regions(self, section="regions"):
        """By name, each row's text by column."""
        head, *rows = self.section(section).iter("tr")
        titles = [text_of(cell) for cell in head]
        return {row.findall(".//button")[-1].text: dict(zip(titles, map(text_of, row))) for row in rows}


def text_of(element):
    return " ".join(element.itertext())


@pytest.fixture(scope="module")
def browser():
    with Browser() as one:
        yield one


def shown(job, browser=None, **window):
    """The document after its scripts."""
    if not browser:
        with Browser() as own:
            return shown(job, own, **window)
    dom = Dom(browser.open(job.folder / "report.html", **window).value("document.documentElement.outerHTML"))
    assert not browser.console
    return dom


def test_a_full_run_has_findings_regions_charts_and_dies(browser):
    job = Job([*FOUR_SPREAD, SCHEDULE, "solve/copy=stream:400", "multiply=dgemm:400"], on="skx",
              options=["--mesh", "--event", "uncore_imc/event=0x04,umask=0x03,name=read_cas/"])
    dom = shown(job, browser)
    assert dom.sections() == ["findings", "regions", "events", "timeline", "roofline", "ranks", "sockets", "mesh"]
    copy = dom.regions()["copy"]
    assert copy["Finding"] == "memory-bound" and {"Mesh left", "read_cas"} <= dom.regions("events")["copy"].keys()
    assert float(copy["Package power"].split()[0]) == pytest.approx(job.metric("solve/copy", "package_power_w"), 0.01)
    assert re.search(r"J +±\d%", copy["Package energy"]) and "±" not in copy["Time"]
    assert {"solve / copy", "n1:1"} <= set(browser.texts("#timeline .legend li, #timeline .lane"))
    for figure, socket in zip(dom.section("mesh").iter("figure"), job.sockets, strict=True):
        assert len(figure.findall(".//rect[@class='tile']")) == len(socket["mesh"]["chas"])
        assert "travelling left" in text_of(figure)
    assert not re.search("NaN|undefined|Infinity", "".join(
        ElementTree.tostring(part, "unicode") for part in dom.root.find("body") if part.tag != "script"))

    steps = job.table("timeline.csv")
    joules = sum(float(step["package_power_w"]) * float(step["time_s"]) for step in steps)
    assert joules == pytest.approx(job.job["metrics"]["package_energy_j"], rel=1e-3)
    assert {"solve/copy", "multiply"} <= {step["region"] for step in steps}


def test_hostile_names_stay_text_and_a_smuggled_script_would_not_run(browser):
    names = ["</script><img src=x onerror=alert(1)>", "<!--<script>", '"><svg onload=alert(1)>', "__proto__", "&lt;"]
    words = [word for name in [*names, "\x1b[2J\u202e"] for word in (f"+{name}", 30, f"-{name}")]
    job = Job([*TWO_RANKS, MARKING, *words])
    dom = shown(job, browser)
    assert dom.regions().keys() == {*names, r"\x1b[2J\u202e", "(unmarked)", "(job)"}
    assert names[0] in dom.root.find(".//h1").text and len(dom.root.findall(".//script")) == 2
    assert not [element for element in dom.root.iter() if {"src", "onload", "onerror"} & element.attrib.keys()]
    text = (job.folder / "report.html").read_text()
    Path("probed.html").write_text(text.replace("</body>", "<script>document.body.id = 'ran'</script></body>"))
    assert browser.open("probed.html").value("document.body.id") == ""
    assert "Content Security Policy" in browser.console[0]


def test_times_alone_make_a_useful_page_that_sorts_by_keyboard_and_fits_a_narrow_window(browser):
    job = Job([*TWO_RANKS, SCHEDULE, "a=idle:60", "c=idle:240", "b/inner=idle:120"], on="icx",
              bench=["--user", "nobody", "--paranoid", "3"])
    dom = shown(job, browser, width=400)
    assert dom.sections() == ["findings", "regions", "timeline", "ranks", "missing"]
    orders = []
    for keys, on in [([], "thead button"), (["Enter"], None), (["Enter"], None), (["Enter"], "button.fold")]:
        browser.press(*keys, on=on)
        orders.append(" ".join(browser.texts("tbody .name > :last-child")[:-1]))
    assert orders == ["c b inner a", "a b inner c", "c b inner a", "c b a"]
    assert browser.value("document.documentElement.scrollWidth") == 400
    reason = job.why_missing("package_energy_j")["reason"]
    assert f"Energy was not measured: {reason}" in browser.texts("header #no-energy")[0]
    # Whether so short a job has a finding depends on its timing.
    has_finding = bool(job.json["findings"])
    assert list(dom.regions()["c"]) == ["Region", "Calls", "Time", "Share", "Shortest", "Longest",
                                        "Slowest rank", "Imbalance", *["Finding"] * has_finding]
    assert job.why_missing("package_energy_j")["remedy"] in text_of(dom.section("missing"))
