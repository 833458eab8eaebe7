// The call paths of all the processes that an agent follows, numbered so that parents come first.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace jobmeter {

using RegionId = std::int32_t;
constexpr RegionId no_region = -1;
constexpr const char* overflow_region = "(overflow)";

class RegionTree {
public:
    static constexpr size_t max_regions = 1 << 17, max_bytes = 32 << 20;

    struct Region {
        RegionId parent;
        std::string name;

        bool operator<(const Region& other) const {
            return parent != other.parent ? parent < other.parent : name < other.name;
        }
    };

    // Past the limits, the parent's overflow row.
    RegionId child(RegionId parent, std::string name) {
        Region region{parent, std::move(name)};
        if (const auto known = ids_.find(region); known != ids_.end()) return known->second;
        if (regions_.size() >= max_regions || bytes_ > max_bytes) {
            ++overflows_;
            if (parent != no_region && at(parent).name == overflow_region) return parent;
            region.name = overflow_region;
        }
        const auto [entry, is_new] = ids_.try_emplace(std::move(region), static_cast<RegionId>(regions_.size()));
        if (is_new) {
            regions_.push_back(&entry->first);
            bytes_ += entry->first.name.size();
        }
        return entry->second;
    }

    const Region& at(RegionId id) const { return *regions_[id]; }
    size_t size() const { return regions_.size(); }
    std::uint64_t overflows() const { return overflows_; }

private:
    std::map<Region, RegionId> ids_;
    std::vector<const Region*> regions_;
    size_t bytes_ = 0;
    std::uint64_t overflows_ = 0;
};

}  // namespace jobmeter
