// Gives names and call paths their ids, for all threads of a process. Looking one up takes no lock.
#pragma once

#include <pthread.h>

#include <cstring>

#include "common/protocol/tables.hpp"

namespace jobmeter::marker {

constexpr Id no_id = ~Id{0};

// Lives in zero-filled memory, and is never constructed.
class PathIndex {
public:
    void attach(Tables& tables);

    Id find_name(const char* text, size_t length) const {
        const Id id = name_slot(text, length).id;
        return id ? id : no_id;
    }
    Id find_path(Id parent, Id name) const {
        const Id id = path_slot(parent, name).id;
        return id ? id : no_id;
    }

    // These give no_id past a limit.
    Id add_name(const char* text, size_t length);
    Id add_path(Id parent, Id name);
    TallyPage* add_page(ThreadTable& thread, Id path);

    const char* text_of(Id name) const { return tables_->name_bytes + tables_->names[name].offset.get(); }

private:
    static constexpr Id name_slot_count = 2 * max_names, path_slot_count = 2 * path_capacity;

    static std::uint64_t mix(std::uint64_t hash, std::uint64_t word) {
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        return hash ^ hash >> 32;
    }

    static std::uint64_t hash_of(const char* text, size_t length) {
        std::uint64_t hash = length, word = 0;
        if (length < sizeof word) {
            for (size_t at = 0; at < length; ++at) word = word << 8 | static_cast<unsigned char>(text[at]);
        } else {
            for (size_t at = 0; at + sizeof word < length; at += sizeof word) {
                std::memcpy(&word, text + at, sizeof word);
                hash = mix(hash, word);
            }
            std::memcpy(&word, text + length - sizeof word, sizeof word);
        }
        return mix(mix(hash, word), 0);
    }

    // `id` is what the slot held when it was compared. An empty one may since have got another thread's entry.
    struct Slot {
        Id index, id;
    };

    // The slot that holds this name, or the empty one where it belongs.
    Slot name_slot(const char* text, size_t length) const {
        for (Id slot = hash_of(text, length) % name_slot_count;; slot = (slot + 1) % name_slot_count) {
            const Id id = name_slots_[slot].acquire();
            if (!id || (tables_->names[id].length.get() == length && !std::memcmp(text_of(id), text, length))) {
                return {slot, id};
            }
        }
    }

    Slot path_slot(Id parent, Id name) const {
        for (Id slot = mix(std::uint64_t{parent} << 20, name) % path_slot_count;; slot = (slot + 1) % path_slot_count) {
            const Id id = path_slots_[slot].acquire();
            if (!id || (tables_->paths[id].parent.get() == parent && tables_->paths[id].name.get() == name)) {
                return {slot, id};
            }
        }
    }

    Tables* tables_;
    pthread_mutex_t adding_;
    Id name_bytes_used_, pages_used_;
    Shared<Id> name_slots_[name_slot_count], path_slots_[path_slot_count];
};

}  // namespace jobmeter::marker
