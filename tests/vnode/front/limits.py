"""The interfaces that --with adds: cpufreq, Intel's HWP, AMD's HSMP and msr-safe."""
from .topology import CPU_DIR

EXTRAS = ["cpufreq", "hwp", "hsmp", "msr-safe"]


def add_cpufreq(tree, machine):
    """A policy for each CPU. AMD's have acpi-cpufreq's table of three frequencies, and the others a range."""
    base, turbo = (machine.cpu.get(key, machine.cpu["base_mhz"]) * 1000 for key in ("base_mhz", "turbo_mhz"))
    has_table = machine.cpu.get("vendor") == "AuthenticAMD"
    offered = [1500000, (base - 300000) // 100000 * 100000, base] if has_table else []
    low, high = (offered[0], base) if has_table else (machine.cpu.get("min_mhz", 1000) * 1000, turbo)
    driver = "acpi-cpufreq" if has_table else "intel_pstate" if machine.intel else "cppc_cpufreq"
    for cpu in machine.online:
        here = f"{CPU_DIR}/cpufreq/policy{cpu.number}"
        tree.link(f"{CPU_DIR}/cpu{cpu.number}/cpufreq", here)
        tree.files(here, {"affected_cpus": cpu.number, "related_cpus": cpu.number, "cpuinfo_min_freq": low,
                          "cpuinfo_max_freq": turbo, "scaling_driver": driver, "scaling_governor": "performance",
                          "scaling_setspeed": "<unsupported>"})
        if has_table:
            tree.write(f"{here}/scaling_available_frequencies", "".join(f"{khz} " for khz in reversed(offered)))
        for name, khz in ("min", low), ("max", high):
            tree.live_file(f"{here}/scaling_{name}_freq", f"{name}_frequency", 0o644, cpu=cpu.number, value=khz,
                           offered=offered)


def device_files(machine, extras):
    """The live files that go below /dev."""
    files = []
    if "hsmp" in extras and machine.cpu.get("vendor") == "AuthenticAMD":
        files.append({"path": "hsmp", "kind": "hsmp", "mode": 0o644})
    if "msr-safe" in extras and not machine.arm:
        files.append({"path": "cpu/msr_allowlist", "kind": "allow_list", "mode": 0o600})
        files += [{"path": f"cpu/{cpu.number}/msr_safe", "kind": "msr_safe", "mode": 0o666, "cpu": cpu.number}
                  for cpu in machine.online]
    return files


def hwp_registers(machine, extras):
    if "hwp" not in extras or not machine.intel:
        return []
    request = 0x80 << 24 | machine.cpu["turbo_mhz"] // 100 << 8 | machine.cpu["min_mhz"] // 100
    return [{"address": 0x770, "kind": "plain", "value": 1},
            {"address": 0x774, "kind": "plain", "value": request, "writable": (1 << 43) - 1, "per_cpu": True}]
