"""--respond: which activities follow which of the measured tables in data/responses.json."""
import argparse

from .machine import read_data

CLOCKS = ("core", "uncore")


def pairs(text):
    """ACTIVITY=TABLE,..."""
    activities, tables = read_data("activities")["activities"], read_data("responses")
    found = [pair.partition("=")[::2] for pair in text.split(",")]
    for activity, table in found:
        if activity not in activities or table not in tables:
            raise argparse.ArgumentTypeError(f"write ACTIVITY=TABLE, with a table from: {', '.join(tables)}")
    return found


def add_to(activities, chosen):
    tables = read_data("responses")
    for activity in activities:
        table = tables.get(dict(chosen).get(activity["name"]), {})
        for clock in CLOCKS:
            activity[f"{clock}_response"] = [[ghz * 1e9, *measured] for ghz, *measured in table.get(clock, [])]
