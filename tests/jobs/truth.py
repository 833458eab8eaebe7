"""The figures that a report should have, from a virtual node's truth file (tests/vnode/README.md)."""
import json

SOCKET_RATES = {"package_energy_j": "package_w", "dram_energy_j": "dram_w", "core_energy_j": "core_w"} | {
    f"{kind}_{way}_bytes": f"{prefix}{way}_bytes_per_s"
    for kind, prefix in (("memory", ""), ("hbm", "hbm_")) for way in ("read", "write")}
# jobmeter reads the counters just before a launch's first rank executes, and once the kernel has torn down its last.
# This much may pass in any job, since the bench can take over 10 ms for one sample of a large node.
LATENCY_S = 0.1


def seconds_of(segment, within=None):
    within = within or segment
    return max(0, min(segment["t1"], within["t1"]) - max(segment["t0"], within["t0"]))


class Truth:
    def __init__(self, path):
        document = json.loads(path.read_text())
        self.nodes = {node["host"]: node for node in document["nodes"]}
        self.audit = next(iter(self.nodes.values()))["audit"]

    def _work(self, host):
        """The segments of the job's threads; pid 0 is the background."""
        return [segment | {"host": host, "pid": thread["pid"], "tid": thread["tid"]}
                for thread in self.nodes[host]["threads"] if thread["pid"] for segment in thread["segments"]]

    def _dies(self, host, socket):
        return [die for die in self.nodes[host]["sockets"] if die["id"] == socket]

    def _at_rest(self, host, socket, rate):
        return sum(die["segments"][0][rate] for die in self._dies(host, socket))

    def _rest_for_one_rank(self, host, socket, launch, rate):
        """A socket's resting rate is shared by its ranks of the launch, or by all of the node if it has none."""
        ranks = {(s["socket"], s["pid"]) for s in self._work(host) if s["label"] and seconds_of(s, launch)}
        share = self._at_rest(host, socket, rate) / sum(own == socket for own, _ in ranks)
        for other in {die["id"] for die in self.nodes[host]["sockets"]} - {own for own, _ in ranks}:
            share += self._at_rest(host, other, rate) / len({pid for _, pid in ranks})
        return share

    def cpus(self, socket):
        return {cpu for die in self._dies(next(iter(self.nodes)), socket) for cpu in die["cpus"]}

    def launches(self, host):
        """The spans in which the node had ranks: processes that gave their work a label."""
        pids = {segment["pid"] for segment in self._work(host) if segment["label"]}
        spans = []
        for start, end in sorted((thread["executed"], thread["exited"]) for thread in self.nodes[host]["threads"]
                                 if thread["tid"] in pids):
            if spans and start <= spans[-1]["t1"]:
                spans[-1]["t1"] = max(spans[-1]["t1"], end)
            else:
                spans.append({"t0": start, "t1": end})
        return spans

    def seconds(self, host):
        """The least and the most that the node's sockets may give as their time."""
        launches = self.launches(host)
        seconds = sum(map(seconds_of, launches))
        return seconds, seconds + len(launches) * LATENCY_S

    def of_socket(self, host, socket, metric, seconds):
        rate = SOCKET_RATES[metric]
        work = sum(segment[rate] * seconds_of(segment) for segment in self._work(host) if segment["socket"] == socket)
        return work + seconds * self._at_rest(host, socket, rate)

    def seconds_in(self, label):
        """Summed over all threads."""
        return sum(seconds_of(work) for host in self.nodes for work in self._work(host) if work["label"] == label)

    def of_all_work(self, count):
        return sum(work[f"{count}_per_s"] * seconds_of(work) for host in self.nodes for work in self._work(host))

    def of_region(self, label, metric):
        segments = [segment for host in self.nodes for segment in self._work(host) if segment["label"] == label]

        def integral(rate):
            return sum(rate(segment) * seconds_of(segment) for segment in segments)

        if metric in SOCKET_RATES:
            rate = SOCKET_RATES[metric]
            launches = {host: self.launches(host) for host in self.nodes}
            rest = {(host, socket, pid): self._rest_for_one_rank(host, socket, launch, rate)
                    for (host, socket, pid), s in {(s["host"], s["socket"], s["pid"]): s for s in segments}.items()
                    for launch in launches[host] if launch["t0"] <= s["t0"] <= launch["t1"]}
            threads = {pid: len({s["tid"] for s in segments if s["pid"] == pid})
                       for pid in {s["pid"] for s in segments}}
            return integral(lambda s: s[rate] + rest[s["host"], s["socket"], s["pid"]] / threads[s["pid"]])
        if metric == "uncore_frequency_hz":
            clocks = 0
            for segment in segments:
                dies = self._dies(segment["host"], segment["socket"])
                clocks += sum(s["uncore_hz"] * seconds_of(s, segment) for die in dies
                              for s in die["segments"]) / len(dies)
            return clocks / integral(lambda s: 1)
        if metric == "core_frequency_hz":
            return integral(lambda s: s["cycles_per_s"]) / integral(lambda s: 1)
        if metric.startswith("tma_"):
            share = metric.removeprefix("tma_")
            return integral(lambda s: s["slots_per_s"] * s["tma"][share]) / integral(lambda s: s["slots_per_s"])
        return integral(lambda s: s[f"{metric}_per_s"])
