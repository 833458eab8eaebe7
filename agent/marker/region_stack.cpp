#include "agent/marker/region_stack.hpp"

#include <algorithm>

#include "agent/marker/unseen.hpp"

namespace jobmeter::marker {

void RegionStack::attach(Tables& tables, PathIndex& index, Id thread, bool from_tsc, CoreReader* core) {
    tables_ = &tables;
    table_ = &tables.threads[thread];
    index_ = &index;
    core_ = core;
    from_tsc_ = from_tsc;
    is_worker_ = thread != main_thread;
    frames_[0].time = &outside_;
}

void RegionStack::detach() {
    if (!tables_) return;
    for (; depth_ > 0; pop()) {
        count_misuse(left_open, frames_[depth_].name);
        frames_[depth_].recursions = 0;
    }
    overflowing_ = 0;
    clear_unseen(names_marked_);
}

// A worker's outermost region goes under the main thread's open path, cut before the first region that the worker
// marks too. So a region that all threads of a parallel loop mark is one row, whoever comes first.
Id RegionStack::parent_for(Id name) {
    if (!is_worker_) return frames_[depth_].path;
    if (name != no_id) names_marked_[name / 64] |= std::uint64_t{1} << name % 64;
    if (depth_ > 0) return frames_[depth_].path;
    Id base = tables_->threads[main_thread].current.acquire();
    for (Id path = base; path != root_path; path = tables_->paths[path].parent.get()) {
        const Id open = tables_->paths[path].name.get();
        if (open == overflow_name || names_marked_[open / 64] >> open % 64 & 1)
            base = tables_->paths[path].parent.get();
    }
    table_->base.set(base);
    return base;
}

// 0 if it is not open.
Id RegionStack::depth_of(Id name) const {
    Id depth = depth_;
    while (depth > 0 && frames_[depth].name != name) --depth;
    return depth;
}

bool RegionStack::prepare(Frame& frame, Id parent, Id name, Limit& limit) {
    Id path = index_->find_path(parent, name);
    if (path == no_id) path = index_->add_path(parent, name);
    limit = paths_limit;
    if (path == no_id) return false;
    const Id number = table_->pages[path / paths_per_page].get();
    TallyPage* page = number ? &tables_->pages[number - 1] : index_->add_page(*table_, path);
    limit = memory_limit;
    if (!page) return false;
    frame = {.text = name == overflow_name ? nullptr : index_->text_of(name),
             .time = &page->time[path % paths_per_page],
             .calls = &page->calls[path % paths_per_page],
             .path = path,
             .parent = parent,
             .name = name};
    return true;
}

void RegionStack::begin_another(const char* text) {
    if (!text) return tables_->null_names.add_among_threads(1);
    const size_t length = std::strlen(text);
    Id name = index_->find_name(text, length);
    if (const Id open = depth_of(name)) {
        ++frames_[open].recursions;
        return frames_[open].calls->add(1);
    }
    if (overflowing_) {
        ++overflowing_;
        if (is_in_overflow_row()) frames_[depth_].calls->add(1);
        return;
    }
    if (name == no_id) name = index_->add_name(text, length);
    const Id parent = parent_for(name);
    if (name == no_id) return overflow(parent, length > max_name_length ? name_length_limit : names_limit);
    Limit limit = depth_limit;
    if (depth_ == max_depth || !prepare(frames_[depth_ + 1], parent, name, limit)) return overflow(parent, limit);
    frames_[depth_ + 1].calls->add(1);
    push(read_ticks(from_tsc_));
}

// Everything from here to the matching end is one call of an overflow row, or stays in the open region where not
// even that fits.
void RegionStack::overflow(Id parent, Limit limit) {
    tables_->limits_reached[limit].add_among_threads(1);
    overflowing_ = 1;
    if (!prepare(frames_[depth_ + 1], parent, overflow_name, limit)) return;
    frames_[depth_ + 1].calls->add(1);
    push(read_ticks(from_tsc_));
}

void RegionStack::end_another(const char* text) {
    if (!text) return tables_->null_names.add_among_threads(1);
    const size_t length = std::strlen(text);
    const Id name = index_->find_name(text, length), open = depth_of(name);
    if (open == 0 && overflowing_) {
        if (--overflowing_ == 0 && is_in_overflow_row()) pop();
        return;
    }
    if (open == 0) return count_misuse(unmatched_ends, name == no_id ? index_->add_name(text, length) : name);
    if (frames_[open].recursions) {
        --frames_[open].recursions;
    } else {
        end_outer(open);
    }
}

// The regions inside it stay open, under its parent and with no new call.
void RegionStack::end_outer(Id depth) {
    struct {
        Id name;
        std::uint64_t recursions;
    } inner[max_depth + 2];
    const Id top = depth_;
    Id parent = frames_[depth].parent;
    for (; depth_ >= depth; pop()) {
        inner[depth_] = {frames_[depth_].name, frames_[depth_].recursions};
        frames_[depth_].recursions = 0;
    }
    for (Id at = depth + 1; at <= top; ++at) {
        Frame& frame = frames_[depth_ + 1];
        Limit limit = limits;
        if (!prepare(frame, parent, inner[at].name, limit)) {
            tables_->limits_reached[limit].add_among_threads(1);
            continue;
        }
        frame.recursions = inner[at].recursions;
        parent = frame.path;
        push(read_ticks(from_tsc_));
    }
}

void RegionStack::count_misuse(Id kind, Id name) {
    Frame tally{};
    Limit limit = limits;
    if ((name != no_id && prepare(tally, kind, name, limit)) || prepare(tally, kind, overflow_name, limit)) {
        tally.calls->add(1);
    }
}

}  // namespace jobmeter::marker
