// One thread's open regions, and what entering and leaving them does to the shared tables.
#pragma once

#include <cstring>

#include "agent/marker/call_sample.hpp"
#include "agent/marker/core_reader.hpp"
#include "agent/marker/path_index.hpp"
#include "agent/marker/short_name.hpp"

namespace jobmeter::marker {

[[gnu::always_inline]] inline bool is_rare(bool condition) { return __builtin_expect(condition, false); }

// Lives in zero-filled memory, and is never constructed. In a forked child it is all zeros again, and so not attached.
class RegionStack {
public:
    // `core` is null except for the main thread of a process that has core counters.
    void attach(Tables& tables, PathIndex& index, Id thread, bool from_tsc, CoreReader* core);
    // At the thread's end: closes and counts what it left open.
    void detach();
    bool is_attached() const { return top_; }

    // These two are laid out for loops, which run through them without a jump or a call.
    void begin(const char* name) {
        Frame* top = top_;
        if (is_rare(!top)) return;
        // The frame above the top still describes the region last entered from here, and loops enter it again.
        if (is_rare(!name) || is_rare(top[1].parent != top->path) || is_rare(overflowing_ | top->has_fresh_children))
            return begin_another(name);
        if (is_rare(!top[1].short_name.is(name))) return begin_by_text(name);
        top[1].calls->add(1);
        push(top);
    }

    void end(const char* name) {
        Frame* top = top_;
        if (is_rare(!top)) return;
        if (is_rare(!name) || is_rare(overflowing_ | top->recursions)) return end_another(name);
        if (is_rare(!top->short_name.is(name))) return end_by_text(name);
        pop(top);
    }

    // For calls that never nest. They read no clock of their own: the enclosing region's stopwatch stands still for
    // just as long as the call takes.
    void begin_call(const char* name) {
        if ((call_from_ = top_)) outside_call_ = top_->time->word();
        begin(name);
    }

    const CallSample* end_call(const char* name) {
        const Frame* call = top_;
        end(name);
        if (is_rare(top_ != call_from_) || is_rare(call == top_)) return nullptr;
        until_sample_ -= static_cast<std::int64_t>(outside_call_ - top_->time->word()) >> 1;
        return is_rare(until_sample_ < 0) ? sample_call() : nullptr;
    }

private:
    struct Frame {
        const char* text;  // null for the root and for overflow
        Stopwatch* time;
        Shared<std::uint64_t>* calls;
        Id path, parent, name;
        bool measured;
        bool has_fresh_children;  // a worker's root: where they belong depends on the main thread
        std::uint64_t recursions;
        ShortName short_name;  // as the program last spelled `text`
    };

    // Makes the frame above the top the new top. The caller's copy of `top_` saves the markers a load after each store.
    void push(Frame* top) { is_rare(!from_tsc_) ? push_by_clock() : enter(top, read_ticks(true)); }
    void pop(Frame* top) { is_rare(top->measured | !from_tsc_) ? pop_slowly() : leave(top, read_ticks(true)); }

    void enter(Frame* top, Ticks now) {
        Frame& frame = top[1];
        const Id path = frame.path;
        top->time->stop(now);
        frame.time->start(now);
        table_->current.publish(path);
        top_ = &frame;
        if (is_rare(trail_)) trail_->add(now, path);
        if (is_rare(core_) && core_->is_due(path, now)) begin_visit(now);
    }

    void leave(Frame* top, Ticks now) {
        Frame& below = top[-1];
        top_ = &below;
        top->time->stop(now);
        below.time->start(now);
        table_->current.publish(below.path);
        if (is_rare(trail_)) trail_->add(now, below.path);
        if (!is_rare(&below != frames_)) table_->left_at.publish(now);
    }

    Id depth() const { return static_cast<Id>(top_ - frames_); }
    const CallSample* sample_call();
    void push_by_clock();
    void pop_slowly();
    void begin_visit(Ticks now);
    void begin_by_text(const char* text);
    void end_by_text(const char* text);
    void begin_another(const char* text);
    void end_another(const char* text);
    void end_outer(Id depth);
    void overflow(Id parent, Limit limit);
    bool prepare(Frame& frame, Id parent, Id name, Limit& limit);
    void count_misuse(Id kind, Id name);
    Id parent_for(Id name);
    Id depth_of(Id name) const;
    bool is_in_overflow_row() const { return depth() > 0 && top_->name == overflow_name; }

    Tables* tables_;
    ThreadTable* table_;
    PathIndex* index_;
    CoreReader* core_;
    Trail* trail_;  // only with --functions
    bool from_tsc_, is_worker_, notes_vectors_;
    Frame* top_;
    std::uint64_t overflowing_;  // begins past a limit that have not ended
    const Frame* call_from_;
    Ticks outside_call_;
    std::int64_t until_sample_;
    CallSample sample_;
    Stopwatch outside_;
    Frame frames_[max_depth + 3];  // with the root, an overflow frame and the stale one above it
    std::uint64_t names_marked_[(first_name + max_names) / 64 + 1];
    std::uint64_t outermost_calls_;
};

}  // namespace jobmeter::marker
