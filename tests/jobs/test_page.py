"""report.html, as headless Chromium shows it."""
import json
import os
import re
import tempfile
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import FOUR_SPREAD, MARKING, SCHEDULE, TWO_RANKS, Job, need, run

OFFLINE = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
           "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]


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

    def regions(self):
        """By name, each row's text by column."""
        head, *rows = self.section("regions").iter("tr")
        titles = [text_of(cell) for cell in head]
        return {row.findall(".//button")[-1].text: dict(zip(titles, map(text_of, row))) for row in rows}


def text_of(element):
    return " ".join(element.itertext())


def load(page, *options):
    """The document after its scripts, and what the console said."""
    need("chromium")
    result = run(["chromium", *OFFLINE, *(["--no-sandbox"] if os.geteuid() == 0 else []), "--enable-logging=stderr",
                  f"--user-data-dir={tempfile.mkdtemp(dir='.')}", *options, "--dump-dom", page.resolve().as_uri()])
    return Dom(result.stdout), [line for line in result.stderr.splitlines() if ":CONSOLE" in line]


def shown(job):
    dom, console = load(job.folder / "report.html")
    assert not console
    return dom


def with_script(job, script, policy):
    """A copy of the page that also runs this, if its policy lets it."""
    text = (job.folder / "report.html").read_text()
    if not policy:
        text = re.sub(r"<meta http-equiv.*?>", "", text, count=1, flags=re.DOTALL)
    page = Path("probed.html")
    page.write_text(text.replace("</body>", f"<script>{script}</script></body>"))
    return page


def test_a_full_run_has_findings_regions_charts_and_dies():
    job = Job([*FOUR_SPREAD, SCHEDULE, "solve/copy=stream:400", "multiply=dgemm:400"], on="skx",
              options=["--mesh", "--event", "uncore_imc/event=0x04,umask=0x03,name=read_cas/"])
    dom = shown(job)
    assert dom.sections() == ["findings", "regions", "timeline", "intensity", "ranks", "sockets", "mesh"]
    copy = dom.regions()["copy"]
    assert copy["Finding"] == "memory-bound" and {"Mesh left", "read_cas"} <= copy.keys()
    assert float(copy["Package power"].split()[0]) == pytest.approx(job.metric("solve/copy", "package_power_w"), 0.01)
    assert re.search(r"J +±\d%", copy["Package energy"]) and "±" not in copy["Time"]
    assert "solve / copy on n1 socket 1" in text_of(dom.section("timeline"))
    for figure, socket in zip(dom.section("mesh").iter("figure"), job.sockets, strict=True):
        assert len(figure.findall(".//rect[@class='tile']")) == len(socket["mesh"]["chas"])
        assert "travelling left" in text_of(figure)
    assert not re.search("NaN|undefined|Infinity", "".join(
        ElementTree.tostring(part, "unicode") for part in dom.root.find("body") if part.tag != "script"))

    steps = job.table("timeline.csv")
    joules = sum(float(step["package_power_w"]) * float(step["time_s"]) for step in steps)
    assert joules == pytest.approx(job.job["metrics"]["package_energy_j"], rel=1e-3)
    assert {"solve/copy", "multiply"} <= {step["region"] for step in steps}


def test_hostile_names_stay_text_and_a_smuggled_script_would_not_run():
    names = ["</script><img src=x onerror=alert(1)>", "<!--<script>", '"><svg onload=alert(1)>', "__proto__", "&lt;"]
    words = [word for name in [*names, "\x1b[2J\u202e"] for word in (f"+{name}", 30, f"-{name}")]
    job = Job([*TWO_RANKS, MARKING, *words])
    dom = shown(job)
    assert dom.regions().keys() == {*names, r"\x1b[2J\u202e", "(unmarked)", "(job)"}
    assert names[0] in dom.root.find(".//h1").text and len(dom.root.findall(".//script")) == 2
    assert not [element for element in dom.root.iter() if {"src", "onload", "onerror"} & element.attrib.keys()]
    dom, console = load(with_script(job, "document.body.id = 'ran'", policy=True))
    assert dom.root.find("body").get("id") is None and "Content Security Policy" in console[0]


def test_times_alone_make_a_useful_page_that_sorts_by_keyboard_and_fits_a_narrow_window():
    job = Job([*TWO_RANKS, SCHEDULE, "a=idle:60", "c=idle:240", "b/inner=idle:120"], on="icx",
              bench=["--user", "nobody", "--paranoid", "3"])
    probe = """
        const names = () => [...document.querySelectorAll("tbody .name > :last-child")].map(name => name.textContent);
        const orders = [names()];
        document.querySelector("thead button").focus();
        for (const press of [1, 2]) {
          document.activeElement.click();  // what Enter does on a button
          orders.push(names());
        }
        document.querySelector("button.fold").click();
        orders.push(names());
        const page = document.documentElement;
        document.body.id = JSON.stringify({orders, overflow: page.scrollWidth - page.clientWidth});"""
    dom, console = load(with_script(job, probe, policy=False), "--window-size=400,800")
    assert not console and dom.sections() == ["findings", "regions", "timeline", "ranks", "missing"]
    seen = json.loads(dom.root.find("body").get("id"))
    assert [" ".join(order[:-1]) for order in seen["orders"]] == ["c b inner a", "a b inner c", "c b inner a", "c b a"]
    assert seen["overflow"] == 0
    # Whether so short a job has a finding depends on its timing.
    has_finding = bool(job.json["findings"])
    assert list(dom.regions()["c"]) == ["Region", "Calls", "Time", "Share", "Shortest", "Longest",
                                        "Slowest rank", "Imbalance", *["Finding"] * has_finding]
    assert job.why_missing("package_energy_j")["remedy"] in text_of(dom.section("missing"))
