#include "agent/marker/region_stack.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "agent/marker/unseen.hpp"

#include <utility>

namespace jobmeter::marker {
namespace {

constexpr std::int64_t sample_interval = 1 << 23;  // about 3 ms of calls, by the TSC
constexpr std::uint64_t calls_per_look = 256;      // at a worker's vector length, which takes a system call

}  // namespace

void RegionStack::attach(Tables& tables, PathIndex& index, Id thread, bool from_tsc, CoreReader* core) {
    tables_ = &tables;
    table_ = &tables.threads[thread];
    index_ = &index;
    core_ = core;
    trail_ = tables.wants_trails.get() && thread < Trail::threads ? &tables.trails[thread] : nullptr;
    if (trail_) trail_->thread.set(static_cast<Id>(syscall(SYS_gettid)));
    from_tsc_ = from_tsc;
    is_worker_ = thread != main_thread;
    notes_vectors_ = is_worker_ && tables.vector_lengths.get();
    outermost_calls_ = 0;
    frames_[0].time = &outside_;
    frames_[0].has_fresh_children = is_worker_;
    top_ = frames_;
    until_sample_ = sample_interval / 2;
}

void RegionStack::detach() {
    if (!tables_) return;
    for (; depth() > 0; pop(top_)) {
        count_misuse(left_open, top_->name);
        top_->recursions = 0;
    }
    overflowing_ = 0;
    clear_unseen(names_marked_);
}

// The intervals vary, or they could keep step with a loop.
const CallSample* RegionStack::sample_call() {
    constexpr std::int64_t interval = sample_interval;
    const std::int64_t whole = std::max<std::int64_t>(-until_sample_ / interval - 2, 0);
    until_sample_ += whole * interval;
    sample_ = {tables_, top_[1].path, static_cast<Ticks>(whole * interval)};
    for (std::uint64_t chance = outside_call_; until_sample_ < 0; sample_.time += interval) {
        chance = chance * 0x9e3779b97f4a7c15 + 1;
        until_sample_ += interval / 2 + static_cast<std::int64_t>(chance >> 41);
    }
    return &sample_;
}

void RegionStack::push_by_clock() { enter(top_, read_ticks(false)); }

void RegionStack::pop_slowly() {
    leave(top_, std::exchange(top_->measured, false) ? core_->end_visit(depth()) : read_ticks(from_tsc_));
}

void RegionStack::begin_visit(Ticks now) { top_->measured = core_->begin_visit(depth(), top_->path, now); }

void RegionStack::begin_by_text(const char* text) {
    Frame& next = top_[1];
    if (!next.text || std::strcmp(next.text, text) != 0) return begin_another(text);
    next.short_name.remember(text);
    next.calls->add(1);
    push(top_);
}

void RegionStack::end_by_text(const char* text) {
    if (!top_->text || std::strcmp(top_->text, text) != 0) return end_another(text);
    pop(top_);
}

// A worker's outermost region goes under the main thread's open path, cut before the first region that the worker
// marks too. So a region that all threads of a parallel loop mark is one row, whoever comes first.
Id RegionStack::parent_for(Id name) {
    if (!is_worker_) return top_->path;
    if (name != no_id) names_marked_[name / 64] |= std::uint64_t{1} << name % 64;
    if (depth() > 0) return top_->path;
    if (notes_vectors_ && (++outermost_calls_ <= calls_per_look || outermost_calls_ % calls_per_look == 0))
        note_vector_length(*tables_);
    Id base = tables_->threads[main_thread].current.acquire();
    for (Id path = base; path != root_path; path = tables_->paths[path].parent.get()) {
        const Id open = tables_->paths[path].name.get();
        if (open == overflow_name || names_marked_[open / 64] >> open % 64 & 1)
            base = tables_->paths[path].parent.get();
    }
    table_->base.publish(base);
    return base;
}

// 0 if it is not open.
Id RegionStack::depth_of(Id name) const {
    Id at = depth();
    while (at > 0 && frames_[at].name != name) --at;
    return at;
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
    // Field by field, since clearing the whole frame would take as long as the rest.
    frame.text = name == overflow_name ? nullptr : index_->text_of(name);
    frame.time = &page->time[path % paths_per_page];
    frame.calls = &page->calls[path % paths_per_page];
    frame.path = path;
    frame.parent = parent;
    frame.name = name;
    frame.recursions = 0;
    frame.short_name.forget();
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
        if (is_in_overflow_row()) top_->calls->add(1);
        return;
    }
    if (name == no_id) name = index_->add_name(text, length);
    const Id parent = parent_for(name);
    if (name == no_id) return overflow(parent, length > max_name_length ? name_length_limit : names_limit);
    Limit limit = depth_limit;
    if (depth() == max_depth || !prepare(top_[1], parent, name, limit)) return overflow(parent, limit);
    top_[1].calls->add(1);
    push(top_);
}

// Everything from here to the matching end is one call of an overflow row, or stays in the open region where not
// even that fits.
void RegionStack::overflow(Id parent, Limit limit) {
    tables_->limits_reached[limit].add_among_threads(1);
    overflowing_ = 1;
    if (!prepare(top_[1], parent, overflow_name, limit)) return;
    top_[1].calls->add(1);
    push(top_);
}

void RegionStack::end_another(const char* text) {
    if (!text) return tables_->null_names.add_among_threads(1);
    const size_t length = std::strlen(text);
    const Id name = index_->find_name(text, length), open = depth_of(name);
    if (open == 0 && overflowing_) {
        if (--overflowing_ == 0 && is_in_overflow_row()) pop(top_);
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
void RegionStack::end_outer(Id ended) {
    struct {
        Id name;
        std::uint64_t recursions;
    } inner[max_depth + 2];
    const Id top = depth();
    Id parent = frames_[ended].parent;
    for (; depth() >= ended; pop(top_)) {
        inner[depth()] = {top_->name, top_->recursions};
        top_->recursions = 0;
    }
    for (Id at = ended + 1; at <= top; ++at) {
        Frame& frame = top_[1];
        Limit limit = limits;
        if (!prepare(frame, parent, inner[at].name, limit)) {
            tables_->limits_reached[limit].add_among_threads(1);
            continue;
        }
        frame.recursions = inner[at].recursions;
        parent = frame.path;
        push(top_);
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
