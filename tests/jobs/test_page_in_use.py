"""report.html in a reader's hands: keys, pointer, history and paper. The runs are made up, so no figure varies."""
import json
import re
import shutil

import pytest

from browser import Browser
from harness import BUILD, JOBMETER, SOURCE, need, new_folder, run, wait_until

EVENTS = [f"event_number_{number}" for number in range(9)]
REGIONS = "#regions tbody .name > :last-child"


@pytest.fixture(scope="module")
def browser():
    with Browser() as one:
        yield one


@pytest.fixture(autouse=True)
def quiet_console(browser):
    yield
    assert not browser.console


def made_up(ranks, regions, alter, hosts="*", **job):
    """The page of a run whose records on those hosts were altered."""
    out = new_folder() / "out"
    run([BUILD / "tests/bin/make_records", out, ranks, regions])
    for path, change in [(out / "records/job.json", lambda document: document.update(job)),
                         *((path, alter) for path in out.glob(f"records/{hosts}.socket*"))]:
        document = json.loads(path.read_text())
        change(document)
        path.write_text(json.dumps(document))
    run([JOBMETER, "merge", out])
    return out / "report.html"


@pytest.fixture(scope="module")
def page(installation):
    """Two nodes, twelve regions of which one is nested, and more events than fit beside the other columns."""
    def alter(record):
        record["regions"][1]["parent"] = 0
        for name in EVENTS:
            record["counters"][f"event:{name}"] = record["counters"]["memory_read"] | {"unit": "", "scale": 1}
        for rank in record["ranks"]:
            rank["regions"][0][2:] = [rank["regions"][0][2] + rank["regions"][1][2]]
            rank["regions"][5][9] *= 2  # retiring, of the slots
            rank["regions"][5][12] //= 2  # the back end
    return made_up(130, 12, alter, user="ada", batch_id="4711", account="physics", labels={"case": "<large>"},
                   start_unix_ns=str(1_798_708_781 * 10 ** 9))


def on_first_screen(browser, selector):
    return browser.box(selector)["bottom"] < browser.value("innerHeight")


def test_the_first_screen_has_the_jobs_facts_and_events_and_tells_energy_from_bandwidth(browser, page):
    browser.open(page)
    assert "Started 2026-12-31 09:19:41 UTC · user ada · batch job 4711 · account physics" in browser.texts(".facts")
    assert browser.texts(".labels li") == ["case=<large>"]
    assert EVENTS[0] in browser.texts(".tiles dt") and on_first_screen(browser, ".tiles")
    assert browser.texts("#events thead th")[2:] == EVENTS
    headings = browser.texts("#regions thead th")
    assert {"DRAM energy", "Memory bandwidth"} <= set(headings) and not {"DRAM", "Memory", "Power"} & set(headings)
    assert browser.each("#regions .scroller", "it.scrollWidth - it.clientWidth") == [0]
    slowest = browser.texts("#regions tbody tr:first-child > *")[headings.index("Slowest rank")]
    rank, node = map(int, re.fullmatch(r"(\d+) on node000(\d)", slowest).groups())
    assert node == rank // 65

    browser.click("#regions-details-3")
    labels = set(browser.texts("#regions .figures dt")) - set(EVENTS)
    assert {"Package energy", "Memory reads", "Instructions a cycle", "Back-end bound", "Slowest rank"} <= labels
    assert not [label for label in labels if "_" in label]


def test_top_down_says_by_which_slots_it_sorts(browser, page):
    browser.open(page)
    column = browser.texts("#regions thead th").index("Top-down")
    browser.press("Enter", on=f"#regions-sort-{column}")
    assert browser.texts("#regions-slots :checked") == ["by back end"]
    assert browser.texts(REGIONS).index("phase_5") > 8
    browser.press(*["ArrowUp"] * 3, on="#regions-slots")
    assert browser.texts("#regions-slots :checked") == ["by retiring"] and browser.texts(REGIONS)[0] == "phase_5"


def test_after_back_the_controls_and_the_tables_are_as_they_were(browser, page):
    def state():
        return [browser.each("#regions input", "[it.value, it.checked]"), browser.texts("#regions tr"),
                browser.texts("#timeline .zoom")]
    browser.open(page)
    fresh = state()
    browser.click("#regions-exclusive")
    browser.press("e", "_", "1", on="#regions-search")
    browser.click("#regions-sort-0")
    browser.click("#timeline .zoom button")
    chosen = state()
    assert all(one != other for one, other in zip(fresh, chosen))
    assert browser.texts(REGIONS) == ["phase_0 / phase_1", "phase_10", "phase_11", "(unmarked)"]
    browser.leave_and_come_back()
    assert state() == chosen


def test_the_timeline_zooms_and_reads_out_at_the_pointer_and_by_keys(browser, page):
    def shown():
        return [float(number) for number in re.findall(r"([\d.]+) s", browser.texts("#timeline .zoom .note")[0])]
    browser.open(page).value("document.querySelector('#timeline').scrollIntoView()")
    chart = browser.box("#timeline svg")
    left, y = chart["left"] + 96, chart["top"] + 50
    quarter, half = (left + share * (chart["right"] - 2 - left) for share in (0.251, 0.499))
    browser.mouse("Moved", half, y)
    readout = browser.box("#readout")
    assert 0 < readout["left"] - half < 20 and 0 < readout["top"] - y < 20
    assert browser.texts("#readout > *")[0] == "298 s to 300 s" and "In phase_5" in browser.texts("#readout > *")

    browser.mouse("Pressed", half, y)
    browser.mouse("Moved", quarter, y, held=True)
    browser.mouse("Released", quarter, y)
    assert shown() == [150, 300] and "200 s" in browser.texts("#timeline text")
    browser.press("End", on="#timeline svg")
    assert shown() == [450, 600] and browser.texts("#readout > *")[0] == "598 s to 600 s"
    assert browser.box("#readout")["right"] <= 1280
    browser.press("+", "ArrowLeft")
    assert shown() == [525, 600] and browser.texts("#readout > *")[0] == "595 s to 598 s"
    browser.press("0")
    assert shown() == []


def test_the_timeline_zooms_by_a_finger_and_by_the_wheel_with_ctrl(browser, page):
    def touch(*places):
        for kind, points in [("Start", places[:1]), *(("Move", [x]) for x in places[1:]), ("End", [])]:
            browser.ask("Input.dispatchTouchEvent", type=f"touch{kind}", touchPoints=[{"x": x, "y": y} for x in points])

    def zoom_becomes(text):
        wait_until(lambda: text in browser.texts("#timeline .zoom .note")[0])
    browser.open(page).value("document.querySelector('#timeline').scrollIntoView()")
    chart = browser.box("#timeline svg")
    left, y = chart["left"] + 96, chart["top"] + 50
    start, quarter, half = (left + share * (chart["right"] - 2 - left) for share in (0.001, 0.251, 0.499))
    browser.ask("Input.dispatchMouseEvent", type="mouseWheel", x=start, y=y, deltaX=0, deltaY=-100, modifiers=2)
    zoom_becomes("0 s to 401 s")
    browser.press("0", on="#timeline svg")
    touch(half)
    wait_until(lambda: browser.texts("#readout:not([hidden]) strong") == ["298 s to 300 s"])
    touch(quarter, (quarter + half) / 2, half)
    zoom_becomes("150 s to 300 s")


def test_a_scripts_steps_tell_energy_from_bandwidth_and_its_slowest_rank_has_a_world(browser, folder):
    shutil.copytree(SOURCE / "tests/stored/version-2-script/records", folder / "out/records")
    run([JOBMETER, "merge", folder / "out"])
    browser.open(folder / "out/report.html")
    assert {"Step", "Package energy", "Package power", "Memory bandwidth"} <= set(browser.texts("#steps thead th"))
    regions = json.loads((folder / "out/report.json").read_text())["regions"]
    metrics = next(region["metrics"] for region in regions if region["path"] == ["multiply"])
    slowest = f"{metrics['time_max_rank']} of world {metrics['time_max_world']}"
    assert slowest in browser.texts("#regions tbody tr:first-child td")


def test_the_roofline_is_labelled_with_the_peaks_and_its_regions(browser, page):
    texts = browser.open(page).texts("#roofline svg text")
    # Four sockets of Ice Lake-SP with 205 GB/s each, and 256 cores with 32 FLOPs a cycle at 2.86 GHz.
    assert {"memory: 820 GB/s", "double precision: 23.4 TFLOP/s", "FLOPs per byte of traffic"} <= set(texts)
    assert any(text.startswith("phase_") for text in texts)
    browser.press("ArrowRight", on="#roofline svg")
    assert re.search(r"FLOP/s at .* FLOP/B.*% of the job's roof", browser.texts("#readout")[0])


def test_charts_fit_any_width(browser, page):
    browser.open(page, width=120)
    for size in (120, 1, 1000, 360):
        browser.resize(size)
        assert max(browser.each(".chart svg", "it.getBoundingClientRect().width")) <= size
        assert not re.search("NaN|Infinity", browser.value("document.querySelector('main').outerHTML"))
    assert browser.value("document.documentElement.scrollWidth") == 360


def test_on_paper_every_column_and_every_chart_is_whole(browser, page, folder):
    need("pdftotext")
    browser.open(page, width=1600, theme="dark")
    on_screen = browser.texts("main")
    of_the_job = browser.texts("#regions tfoot td .aside, #events tfoot td")
    headings = browser.texts("thead th")
    browser.save_pdf(folder / "page.pdf")
    printed = re.sub(r"\s|↓", "", run(["pdftotext", "-raw", folder / "page.pdf", "-"]).stdout)
    # The last three lie at the right edges of the timeline, the roofline and the map of ranks.
    for text in [*headings, *of_the_job, "500 s", "23.4 TFLOP/s", browser.texts("#ranks .farthest")[-1]]:
        assert text.replace(" ", "") in printed
    assert browser.texts("main") == on_screen


def test_a_table_has_its_headings_on_every_sheet(browser, page, folder):
    need("pdftotext")
    browser.open(page).save_pdf(folder / "page.pdf", height_in=4)
    sheets = run(["pdftotext", "-layout", folder / "page.pdf", "-"]).stdout.split("\f")
    with_calls = [sheet for sheet in sheets if re.search(r"phase_\d+ +13,000 ", sheet)]
    assert len(with_calls) > 1 and all("Calls" in sheet for sheet in with_calls)


def test_a_crash_is_told_on_the_first_screen_and_marked_in_time(browser):
    def crash(record):
        for rank in record["ranks"]:
            number, at_s = (11, 590) if rank["rank"] == 5 else (15, 591)
            rank |= {"exit_status": 128 + number, "time_ns": at_s * 10 ** 9,
                     "ending": {"at_ns": rank["start_ns"] + at_s * 10 ** 9, "signal": number, "region": 1}}
    browser.open(made_up(8, 2, crash, exit_status=139))
    assert on_first_screen(browser, "#failures") and browser.texts("#failures p") == [
        'Rank 5 on node0000 was killed by SIGSEGV (segmentation fault) at 590 s, in "phase_1"; '
        'it was the first to fail.',
        'Then ranks 0-4,6-7 on node0000 were killed by SIGTERM at 591 s, in "phase_1", probably by the launcher.']
    assert "rank 5 ended" in browser.texts("#timeline text")


def test_a_slow_node_among_many_is_named_on_the_first_screen(browser):
    def slow_down(record):
        for rank in record["ranks"]:
            for row in rank["regions"]:
                row[2] = int(0.8 * row[2])
            rank["regions"][0][2] = int(1.5 * rank["regions"][0][2])
            rank["marked_ns"] = sum(row[2] for row in rank["regions"])
    browser.open(made_up(25_000, 2, slow_down, hosts="node0123"))
    assert on_first_screen(browser, "#outliers")
    assert re.match(r"node0123 stands out: its time in phase_0 is 2\d% above", browser.texts("#outliers")[0])
    assert browser.texts("#nodes tbody th")[0] == "node0123" and "Package power" in browser.texts("#nodes thead th")
    assert [text for text in browser.texts("#ranks .farthest") if re.match(r"rank \d+ on node0123, 2\d% above", text)]
    assert set(re.findall(r"its peak of (\S+)", " ".join(browser.texts("#findings p")))) == {"205."}
    assert "node0123:0" in browser.texts("#timeline .lane text")
    # The sockets differ by under 2%, which must still show.
    assert max(browser.each("#sockets rect[fill-opacity]", "Number(it.getAttribute('fill-opacity'))")) > 0.2
    browser.press("ArrowRight", "End", on="#nodes svg")
    assert browser.texts("#readout strong") == ["node0199"]
