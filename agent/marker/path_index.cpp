#include "agent/marker/path_index.hpp"

#include "agent/marker/unseen.hpp"

namespace jobmeter::marker {
namespace {

// Fails, where it would deadlock, for a marker in a signal handler that interrupted another.
class AddingLock {
public:
    explicit AddingLock(pthread_mutex_t& mutex) : mutex_(mutex), held_(pthread_mutex_lock(&mutex) == 0) {}
    ~AddingLock() {
        if (held_) pthread_mutex_unlock(&mutex_);
    }
    explicit operator bool() const { return held_; }

private:
    pthread_mutex_t& mutex_;
    bool held_;
};

}  // namespace

void PathIndex::attach(Tables& tables) {
    tables_ = &tables;
    adding_ = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

Id PathIndex::add_name(const char* text, size_t length) {
    // Once full, every further call would take the lock only to fail.
    if (length > max_name_length || tables_->name_count.get() == max_names) return no_id;
    const AddingLock lock(adding_);
    if (!lock) return no_id;
    Shared<Id>& slot = name_slots_[name_slot(text, length).index];
    if (slot.get()) return slot.get();
    const Id count = tables_->name_count.get(), id = first_name + count;
    if (count == max_names || name_bytes_used_ + length + 1 > max_name_bytes) return no_id;

    copy_unseen(tables_->name_bytes + name_bytes_used_, text, length);
    tables_->names[id].offset.set(name_bytes_used_);
    tables_->names[id].length.set(length);
    name_bytes_used_ += length + 1;
    tables_->name_count.publish(count + 1);
    slot.publish(id);
    return id;
}

Id PathIndex::add_path(Id parent, Id name) {
    const Id room = name == overflow_name ? path_capacity : max_paths;
    if (first_path + tables_->path_count.get() >= room) return no_id;
    const AddingLock lock(adding_);
    if (!lock) return no_id;
    Shared<Id>& slot = path_slots_[path_slot(parent, name).index];
    if (slot.get()) return slot.get();
    const Id count = tables_->path_count.get(), id = first_path + count;
    if (id >= room) return no_id;

    tables_->paths[id].parent.set(parent);
    tables_->paths[id].name.set(name);
    tables_->path_count.publish(count + 1);
    slot.publish(id);
    return id;
}

TallyPage* PathIndex::add_page(ThreadTable& thread, Id path) {
    const AddingLock lock(adding_);
    if (!lock || pages_used_ == max_pages) return nullptr;
    thread.pages[path / paths_per_page].publish(++pages_used_);
    return &tables_->pages[pages_used_ - 1];
}

}  // namespace jobmeter::marker
