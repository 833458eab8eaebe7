#include "merge/model/mesh.hpp"

#include <map>

namespace jobmeter::merge {
namespace {

constexpr size_t leftwards = 2, rightwards = 3;  // in mesh_directions

// Counts at the die's edges that fit each way of mirroring.
struct EdgeCounts {
    static constexpr double fewest = 1000, clear_majority = 10;

    // What enters the first column travels left, and what enters the last travels right.
    void add(const Mesh& mesh) {
        for (const Cha& cha : mesh.chas) {
            if (!cha.column || (*cha.column != 0 && *cha.column + 1 != mesh.layout->columns)) continue;
            const bool first = *cha.column == 0, odd = *cha.column % 2;
            (odd ? for_even : for_odd) += to_double(cha.counts[first ? leftwards : rightwards]);
            (odd ? for_odd : for_even) += to_double(cha.counts[first ? rightwards : leftwards]);
        }
    }
    bool too_few() const { return for_odd + for_even < fewest; }
    Mirrored verdict() const {
        if (too_few()) return Mirrored::unknown;
        if (for_odd > clear_majority * for_even) return Mirrored::odd;
        return for_even > clear_majority * for_odd ? Mirrored::even : Mirrored::unknown;
    }

    double for_odd = 0, for_even = 0;
};

}  // namespace

const Mesh* mesh_of(const Run& run, const RunSocket& socket) {
    for (const size_t record : socket.records) {
        if (run.records[record].mesh) return &*run.records[record].mesh;
    }
    return nullptr;
}

std::vector<Mirrored> find_mirrored_columns(const Run& run) {
    std::vector<EdgeCounts> of_socket(run.sockets.size());
    std::map<std::string, EdgeCounts> of_processor;
    for (size_t i = 0; i < run.records.size(); ++i) {
        const Record& record = run.records[i];
        if (!record.mesh) continue;
        of_socket[run.socket_of[i]].add(*record.mesh);
        of_processor[record.machine.processor].add(*record.mesh);
    }
    std::vector<Mirrored> mirrored(run.sockets.size(), Mirrored::unknown);
    for (size_t i = 0; i < run.sockets.size(); ++i) {
        const Mesh* mesh = mesh_of(run, run.sockets[i]);
        if (!mesh || !mesh->layout) continue;
        // Mirroring is part of the design, so an idle socket can go by the busy ones of its kind.
        const EdgeCounts& of_its_kind = of_processor[run.first_record(run.sockets[i]).machine.processor];
        mirrored[i] = (of_socket[i].too_few() ? of_its_kind : of_socket[i]).verdict();
    }
    return mirrored;
}

Quantity true_quantity(Quantity counter, Mirrored mirrored) {
    if (!is_sideways(counter)) return counter;
    // Left and right of the even columns, and then of the odd ones.
    const size_t place = index_of(counter) - index_of(sideways_counters[0]);
    const bool odd = place >= 2, counted_left = place % 2 == 0;
    const bool swapped = mirrored == (odd ? Mirrored::odd : Mirrored::even);
    return mesh_directions[counted_left != swapped ? leftwards : rightwards];
}

std::vector<ChaTraffic> cha_traffic(const Run& run, const RunSocket& socket, Mirrored mirrored, const Sums& totals) {
    std::map<unsigned, ChaTraffic> by_number;
    for (const size_t record : socket.records) {
        const auto& mesh = run.records[record].mesh;
        if (!mesh || run.overlaps[record] == Overlap::covered) continue;
        for (const Cha& cha : mesh->chas) {
            ChaTraffic& traffic = by_number.try_emplace(cha.number, ChaTraffic{&cha}).first->second;
            const bool swapped = cha.column && mirrored == (*cha.column % 2 ? Mirrored::odd : Mirrored::even);
            for (size_t way = 0; way < mesh_directions.size(); ++way) {
                const Count count = cha.counts[swapped && way >= leftwards ? leftwards + rightwards - way : way];
                const Figure& total = totals[mesh_directions[way]];
                traffic.bytes[way] += total.why_absent() ? total : Figure::whole(count).times(mesh->bytes_per_count);
            }
        }
    }
    std::vector<ChaTraffic> all;
    all.reserve(by_number.size());
    for (const auto& [number, traffic] : by_number) all.push_back(traffic);
    return all;
}

}  // namespace jobmeter::merge
