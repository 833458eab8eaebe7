// One thread's open regions, and what entering and leaving them does to the shared tables.
#pragma once

#include <cstring>

#include "agent/marker/core_reader.hpp"
#include "agent/marker/path_index.hpp"

namespace jobmeter::marker {

// Lives in zero-filled memory, and is never constructed. In a forked child it is all zeros again, and does nothing.
class RegionStack {
public:
    // `core` is null except for the main thread of a process that has core counters.
    void attach(Tables& tables, PathIndex& index, Id thread, bool from_tsc, CoreReader* core);
    // At the thread's end: closes and counts what it left open.
    void detach();

    void begin(const char* name) {
        if (__builtin_expect(!tables_, 0)) return;
        // The frame above the top still describes the region last entered from here, and loops enter it again.
        const Frame& next = frames_[depth_ + 1];
        if (next.text && name && !overflowing_ && next.parent == frames_[depth_].path && (depth_ || !is_worker_) &&
            std::strcmp(next.text, name) == 0) {
            next.calls->add(1);
            push(read_ticks(from_tsc_));
        } else {
            begin_another(name);
        }
    }

    void end(const char* name) {
        if (__builtin_expect(!tables_, 0)) return;
        const Frame& top = frames_[depth_];
        if (top.text && name && !overflowing_ && !top.recursions && std::strcmp(top.text, name) == 0) {
            pop();
        } else {
            end_another(name);
        }
    }

private:
    struct Frame {
        const char* text;  // null for the root and for overflow
        Stopwatch* time;
        Shared<std::uint64_t>* calls;
        Id path, parent, name;
        bool measured;
        std::uint64_t recursions;
    };

    // Makes the frame above the top the new top.
    void push(Ticks now) {
        Frame& frame = frames_[depth_ + 1];
        frames_[depth_].time->stop(now);
        frame.time->start(now);
        table_->current.publish(frame.path);
        ++depth_;
        frame.measured = core_ && core_->is_due(frame.path, now) && core_->begin_visit(depth_, frame.path, now);
    }

    void pop() {
        const Frame& frame = frames_[depth_];
        const Ticks now = frame.measured ? core_->end_visit(depth_) : read_ticks(from_tsc_);
        --depth_;
        frame.time->stop(now);
        frames_[depth_].time->start(now);
        table_->current.publish(frames_[depth_].path);
        if (depth_ == 0) table_->left_at.set(now);
    }

    void begin_another(const char* text);
    void end_another(const char* text);
    void end_outer(Id depth);
    void overflow(Id parent, Limit limit);
    bool prepare(Frame& frame, Id parent, Id name, Limit& limit);
    void count_misuse(Id kind, Id name);
    Id parent_for(Id name);
    Id depth_of(Id name) const;
    bool is_in_overflow_row() const { return depth_ > 0 && frames_[depth_].name == overflow_name; }

    Tables* tables_;
    ThreadTable* table_;
    PathIndex* index_;
    CoreReader* core_;
    bool from_tsc_, is_worker_;
    Id depth_;
    std::uint64_t overflowing_;  // begins past a limit that have not ended
    Stopwatch outside_;
    Frame frames_[max_depth + 3];  // with the root, an overflow frame and the stale one above it
    std::uint64_t names_marked_[(first_name + max_names) / 64 + 1];
};

}  // namespace jobmeter::marker
