#include "agent/sampling/record_files.hpp"

#include "common/os/overwrite.hpp"

namespace jobmeter {

RecordFiles::RecordFiles(std::array<Fd, 2> files, Saved saved)
    : files_(std::move(files)), saved_(std::move(saved)), writer_([this] { write_until_last(); }) {}

RecordFiles::~RecordFiles() {
    {
        const std::lock_guard lock(mutex_);
        closing_ = true;
    }
    changed_.notify_one();
    writer_.join();
}

void RecordFiles::save(std::string record, bool durable, bool last) {
    if (last && spare_) overwrite(spare_.get(), record, false);
    {
        const std::lock_guard lock(mutex_);
        pending_ = Pending{std::move(record), durable, last};
    }
    changed_.notify_one();
}

void RecordFiles::write_until_last() {
    for (int newest = -1;;) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return pending_ || closing_; });
        if (!pending_) return;
        const Pending record = std::move(*pending_);
        pending_.reset();
        lock.unlock();

        const int next = newest == 0 ? 1 : 0;
        if (overwrite(files_[next].get(), record.text, record.durable)) newest = next;
        saved_(newest, record.last);
    }
}

}  // namespace jobmeter
