"""The PMU of an Arm core, as Linux's arm_pmuv3.c shows it."""
from .machine import cpu_list
from .rates import core_signals

SVE_GRANULE_BITS = 128
FIXED_FLOPS, SCALABLE_FLOPS = 0x80c1, 0x80c0
CYCLE_COUNTER = 1 << 31
SVE_SHARE = 0.75  # of the operations on vectors; NEON does the others
LISTED_EVENTS = {"l1d_cache_refill": 0x03, "inst_retired": 0x08, "br_mis_pred": 0x10, "cpu_cycles": 0x11,
                 "ll_cache_miss_rd": 0x37, "op_retired": 0x3a, "op_spec": 0x3b, "stall_slot_backend": 0x3d,
                 "stall_slot_frontend": 0x3e, "stall_slot": 0x3f, "cnt_cycles": 0x4004}
GENERIC_EVENTS = ["cpu_cycles", "inst_retired", None, "l1d_cache_refill", None, "br_mis_pred"] + [None] * 4


def event_rates(machine, activity):
    """By code. The core counts a few wasted cycles after each misprediction as stalls, which Arm's formulas undo."""
    core, signals = machine.data["core"], core_signals(machine, activity)
    front, back = (signals[end] + cycles * core["width"] * signals["branch_misses"]
                   for end, cycles in zip(("frontend_bound", "backend_bound"), core["misprediction_stalls"]))
    named = {"l1d_cache_refill": signals["cache_misses"] + signals["instructions"] / 50,
             "inst_retired": signals["instructions"], "br_mis_pred": signals["branch_misses"],
             "cpu_cycles": signals["cycles"], "ll_cache_miss_rd": signals["cache_misses"],
             "op_retired": signals["retiring"], "op_spec": signals["slots"] - front - back,
             "stall_slot_backend": back, "stall_slot_frontend": front, "stall_slot": front + back,
             "cnt_cycles": activity["busy"] * machine.cpu["timer_mhz"] * 1e6}
    by_sve = SVE_SHARE * signals["flops_packed"]
    return {LISTED_EVENTS[name]: rate for name, rate in named.items()} | {
        FIXED_FLOPS: signals["flops"] - by_sve, SCALABLE_FLOPS: by_sve * SVE_GRANULE_BITS / core["vector_bits"]}


def core_pmu(machine, activities, make_pmu):
    """Any other event opens too, and counts nothing."""
    core = machine.data["core"]
    general = (1 << core["counters"]) - 1
    rates = [event_rates(machine, activity) for activity in activities]
    entry = make_pmu("armv8_pmuv3_0", "core", {"event": "config:0-15", "long": "config1:0", "rdpmc": "config1:1"},
                     {name: f"event=0x{code:04x}" for name, code in LISTED_EVENTS.items()}, counters=general,
                     generic=[LISTED_EVENTS.get(name, 0) for name in GENERIC_EVENTS],
                     constraints=[{"mask": 0xffff, "value": LISTED_EVENTS["cpu_cycles"],
                                   "needs": [general | CYCLE_COUNTER]}],
                     rules=[{"mask": 0xffff, "value": code, "signal": "core",
                             "follows_clock": code != LISTED_EVENTS["cnt_cycles"],
                             "by_activity": [rate[code] for rate in rates]} for code in rates[0]])
    entry["files"] |= {"caps/slots": f"0x{core['width']:08x}", "cpus": cpu_list(cpu.number for cpu in machine.cpus)}
    return entry


def sve(machine):
    """For the engine: the longest vector, and the event that counts fewer operations the longer it is."""
    return {"sve_bytes": machine.data["core"]["vector_bits"] // 8 if machine.arm else 0,
            "scalable_event": SCALABLE_FLOPS}
