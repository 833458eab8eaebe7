"""What an Arm server shows beside its cores' PMU: its identity, its fabric's PMUs and its power meters."""
from .machine import cpu_list, number

CPU_DIR = "sys/devices/system/cpu"
ACPI_METERS = "sys/devices/LNXSYSTM:00/LNXSYBUS:00"


def cpuinfo(machine):
    midr = number(machine.cpu["midr"])
    fields = {"BogoMIPS\t": f"{2 * machine.cpu['timer_mhz']:.2f}", "Features\t": machine.cpu["flags"],
              "CPU implementer\t": f"0x{midr >> 24:02x}", "CPU architecture": 8,
              "CPU variant\t": f"0x{midr >> 20 & 0xf:x}", "CPU part\t": f"0x{midr >> 4 & 0xfff:03x}",
              "CPU revision\t": midr & 0xf}
    rest = "".join(f"{name}: {value}\n" for name, value in fields.items())
    return "".join(f"processor\t: {cpu.number}\n{rest}\n" for cpu in machine.online).encode()


def fabric_rules(machine, unit):
    """Each of `events` is [config, what it counts, bytes per count]."""
    rules = []
    for config, signal, *size in unit["events"]:
        rule = {"mask": (1 << 64) - 1, "value": number(config)}
        if signal == "uncore_clock":
            rules.append(rule | {"signal": signal, "factor": 1})
        else:
            rules += [rule | {"signal": way, "index": channel, "factor": 1 / size[0]}
                      for way in signal.split("+") for channel in range(len(machine.data["channels"]))]
    return rules


def fabric_pmus(machine, make_pmu):
    """One for each socket. Unlike Linux's, a mesh refuses the CPUs of other sockets, and events that are not listed."""
    for name, unit in machine.data["fabric"].items():
        for die, cpus in enumerate(machine.domains):
            entry = make_pmu(f"{name}_{die}", "uncore", unit["format"], unit["aliases"], only_die=die,
                             counters=(1 << unit["counters"]) - 1, rules=fabric_rules(machine, unit),
                             valid=[number(event[0]) for event in unit["events"]])
            if unit.get("associated_cpus"):
                entry["files"]["associated_cpus"] = cpu_list(cpu.number for cpu in cpus)
            yield entry


def add_power_meters(tree, machine):
    """Each of `rails` has the weights of the package's, the DRAM's and the cores' watts. The last socket comes first,
    since hwmon numbers its devices in no fixed order."""
    meters = machine.data.get("power_meters", {"rails": {}})
    rails = [(die, *rail) for die in reversed(range(len(machine.domains))) for rail in meters["rails"].items()]
    tree.directory("sys/class/hwmon")
    for index, (die, label, weights) in enumerate(rails):
        device = f"{ACPI_METERS}/ACPI000D:{index:02x}"
        hwmon = f"{device}/hwmon/hwmon{index}"
        tree.link(f"sys/class/hwmon/hwmon{index}", hwmon)
        tree.link(f"{hwmon}/device", device)
        tree.files(device, {"name": "power_meter", "power1_oem_info": f"{label} Power Socket {die}",
                            "power1_average_interval": meters["window_ms"], "power1_is_battery": 0})
        tree.live_file(f"{device}/power1_average", "power", 0o444, cpu=machine.domains[die][0].number,
                       value=meters["window_ms"], weights=weights)


def add_to_tree(tree, machine):
    for cpu in machine.online:
        tree.write(f"{CPU_DIR}/cpu{cpu.number}/regs/identification/midr_el1", f"0x{number(machine.cpu['midr']):016x}")
    tree.write("sys/class/dmi/id/sys_vendor", machine.data["system_vendor"])
    add_power_meters(tree, machine)
