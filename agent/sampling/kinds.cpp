#include "agent/sampling/kinds.hpp"

#include <algorithm>

namespace jobmeter {
namespace {

// Distances between paces: within the first they are one kind, and beyond the second from every blend, a new one.
constexpr double same_kind = 0.04, new_kind = 0.1;
constexpr double same_pace = 0.01;       // of two probes in a row
constexpr size_t kept_for_new_work = 3;  // a region's last kinds are for paces that no blend comes near
// Time with more doubt goes to the region's unknown kind, where it does not spoil the rates of the known ones.
constexpr double most_doubt = 1.0 / 3;
constexpr double least_misses_per_s = 3e4;  // of a socket, so that ranks that miss nothing share a sample by time

}  // namespace

Kinds::Region& Kinds::region_of(size_t column) {
    if (column >= regions_.size()) regions_.resize(column + 1);
    Region& region = regions_[column];
    if (std::exchange(region.exists, true)) return region;
    region.unknown = kinds_.size();
    kinds_.push_back({column, std::nullopt});
    return region;
}

// A kind's first measurement may have had a little of other work in it. Left at that pace, the kind would take all
// later visits and yet not be recognised as the same work in another region.
Kinds::Blend Kinds::join(Blend blend, const Pace& pace) {
    if (blend.first != blend.second) return blend;
    Kind& kind = kinds_[blend.first];
    kind.pace = jobmeter::blend(*kind.pace, pace, 1 / ++kind.measurements);
    return blend;
}

// Counts are a continuum. Blends follow it with few kinds, and are exact for a time that was spent at two paces.
Kinds::Blend Kinds::sort(size_t column, const Pace& pace, bool deserves_a_kind) {
    Region& region = region_of(column);
    Blend best{region.unknown, region.unknown};
    const auto consider = [&](std::uint32_t one, std::uint32_t other) {
        const Pace &a = *kinds_[one].pace, &b = *kinds_[other].pace;
        const double share = best_share(a, b, pace), off = distance(blend(a, b, share), pace);
        if (off < best.doubt) best = {one, other, static_cast<float>(share), static_cast<float>(off)};
    };
    for (const std::uint32_t kind : region.known) consider(kind, kind);
    if (best.doubt <= same_kind) return join(best, pace);
    for (size_t later = 1; later < region.known.size(); ++later) {
        for (size_t earlier = 0; earlier < later; ++earlier) consider(region.known[earlier], region.known[later]);
    }
    const size_t room = std::min(most_of_a_region - region.known.size(), most_known - known_);
    if (best.doubt <= new_kind && !(deserves_a_kind && room > kept_for_new_work)) return join(best, pace);
    if (room == 0) return best;
    region.known.push_back(kinds_.size());
    kinds_.push_back({column, pace});
    ++known_;
    most_misses_per_s_ = std::max(most_misses_per_s_, pace.per_s[Pace::misses]);
    return {region.known.back(), region.known.back(), 0, 0};
}

Kinds::Blend Kinds::with_doubt(size_t column, Blend blend, double doubt) {
    blend.doubt += static_cast<float>(doubt);
    if (blend.doubt <= most_doubt) return blend;
    const std::uint32_t unknown = region_of(column).unknown;
    return {unknown, unknown};
}

void Kinds::begin_sample(double length, std::span<const double> steps) {
    const size_t usual_pieces = waiting_.empty() ? 0 : waiting_.back().pieces.size();
    for (; waiting_.size() >= most_waiting_samples || waiting_pieces_ > most_waiting_pieces; waiting_.pop_front()) {
        add_to(totals_, waiting_.front());
        waiting_pieces_ -= waiting_.front().pieces.size();
    }
    totals_.by_misses.look_at(length, steps);
    waiting_.push_back({length, {steps.begin(), steps.end()}});
    waiting_.back().pieces.reserve(usual_pieces);
}

void Kinds::add(const Owner& owner, const Occupancy::Piece& piece, const Visits* visits, double doubt_if_unknown) {
    const Region& region = region_of(piece.column);
    Blend blend{region.unknown, region.unknown, 0, static_cast<float>(doubt_if_unknown)};
    if (visits && visits->is_known) {
        const Change& change = visits->pace_is_of_this_visit ? region.in_a_visit : region.between_visits;
        blend = with_doubt(piece.column, visits->blend, change.mean);
    }
    waiting_.back().pieces.push_back(
        {owner, static_cast<std::uint32_t>(piece.column), static_cast<float>(piece.seconds), blend});
    ++waiting_pieces_;
}

void Kinds::add_unknowable(const Owner& owner, const Occupancy::Piece& piece) {
    add(owner, piece, nullptr, 1);
    waiting_.back().pieces.back().is_measured = true;
}

void Kinds::measured(int slot, size_t column, Visits& visits, const Pace& pace, double seconds, double doubt,
                     bool whole_visit) {
    Region& region = region_of(column);
    const double change = visits.is_known ? distance(visits.pace, pace) : 0;
    if (visits.is_known) (visits.pace_is_of_this_visit ? region.in_a_visit : region.between_visits).add(change);
    // A whole visit's pace is a mean. After a part of one, it is guessed for the visit's time since its last reading.
    const double doubt_inside = whole_visit ? region.in_a_visit.mean : 0;
    const double doubt_before = visits.pace_is_of_this_visit ? change / 2 : region.in_a_visit.mean;
    // Unmarked time begins with the job's start-up, which is unlike what follows.
    const bool reaches_back = !whole_visit && (visits.is_known || column >= first_region_column);
    // No marker tells which probes of unmarked time held two kinds of work, and a blend of such ones can pass for a
    // pure pace. Only a kind can be tied to the same work in a region, so a pace that two probes agree on gets one.
    const bool is_confirmed = column == outside_column && visits.is_known && change <= same_pace;
    visits = {true, !whole_visit, sort(column, pace, is_confirmed), pace};
    visits.blend.doubt += static_cast<float>(doubt);

    for (size_t index = waiting_.size(); index-- > 0;) {
        std::vector<Piece>& pieces = waiting_[index].pieces;
        const auto is_of_rank = [&](auto at) { return at != pieces.end() && at->owner.slot == slot; };
        auto piece = std::ranges::lower_bound(pieces, slot, {}, [](const Piece& one) { return one.owner.slot; });
        while (is_of_rank(piece) && piece->column != column) ++piece;
        if (!is_of_rank(piece)) break;
        const bool is_inside = seconds > piece->seconds / 2;
        seconds -= piece->seconds;
        if (!is_inside && (!reaches_back || piece->is_measured)) break;
        if (piece->is_measured && whole_visit) continue;
        piece->blend = with_doubt(column, visits.blend, is_inside ? doubt_inside : doubt_before);
        piece->is_measured = is_inside;
    }
}

void Kinds::add_to(Totals& totals, const Sample& sample) const {
    totals.doubt.resize(kinds_.size());
    place_of_kind_.resize(kinds_.size());
    std::vector<MissShares::Part> parts;
    parts.reserve(std::min(2 * sample.pieces.size(), kinds_.size()));
    for (const Piece& piece : sample.pieces) {
        const auto add = [&](size_t kind, double share) {
            if (share <= 0) return;
            size_t& place = place_of_kind_[kind];
            if (place >= parts.size() || parts[place].kind != kind) {
                place = parts.size();
                parts.push_back({kind, piece.column});
            }
            parts[place].seconds += share * piece.seconds * piece.owner.weight;
            parts[place].misses += share * piece.seconds * piece.owner.on_socket;
            parts[place].doubt += share * piece.seconds * piece.owner.weight * piece.blend.doubt;
        };
        add(piece.blend.first, 1.0 - piece.blend.of_second);
        add(piece.blend.second, piece.blend.of_second);
    }
    std::vector<SplitSums::Part> seconds;
    seconds.reserve(parts.size());
    for (MissShares::Part& part : parts) {
        const std::optional<Pace>& pace = kinds_[part.kind].pace;
        seconds.push_back({part.kind, part.seconds});
        totals.doubt[part.kind] += part.doubt;
        part.doubt = part.seconds > 0 ? part.doubt / part.seconds : 0;
        part.misses *= pace ? pace->per_s[Pace::misses] : most_misses_per_s_ / 4;
        part.misses += least_misses_per_s * part.seconds;
        part.is_unseen = !kinds_[part.kind].is_seen();
    }
    totals.sums.add(seconds, sample.steps);
    totals.by_misses.add(std::move(parts), sample.length, sample.steps);
}

Kinds::Totals Kinds::totals() const {
    Totals totals = totals_;
    for (const Sample& sample : waiting_) add_to(totals, sample);
    totals.by_misses.share_all();
    return totals;
}

}  // namespace jobmeter
