#include "agent/marker/core_reader.hpp"

#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace jobmeter::marker {
namespace {

class CoreUpdate {
public:
    explicit CoreUpdate(Tables& tables) : sequence_(tables.core_sequence) {
        sequence_.add(1);
        std::atomic_thread_fence(std::memory_order_release);
    }
    ~CoreUpdate() { sequence_.publish(sequence_.get() + 1); }

private:
    Shared<std::uint64_t>& sequence_;
};

// Not read(), which is a point at which the program's thread could be cancelled.
long read_words(int fd, std::uint64_t (&words)[1 + max_values]) { return syscall(SYS_read, fd, words, sizeof words); }

// Not ioctl(), in which ThreadSanitizer sees a race with the thread that received the descriptor.
bool read_id(int fd, std::uint64_t& id) { return syscall(SYS_ioctl, fd, PERF_EVENT_IOC_ID, &id) == 0; }

// The calling thread's, as its bit in the tables. 0 without SVE.
Id vector_length() {
    const int saved_errno = errno;
    const long setting = syscall(SYS_prctl, PR_SVE_GET_VL, 0L, 0L, 0L, 0L);
    errno = saved_errno;
    return setting > 0 ? Id{1} << std::min((setting & PR_SVE_VL_LEN_MASK) / 16, 31L) : 0;
}

void note_length(Tables& tables, Id length) {
    if (length & ~tables.vector_lengths.get()) tables.vector_lengths.set_bits_among_threads(length);
}

struct Usage {
    explicit Usage(int who) {
        rusage usage{};
        syscall(SYS_getrusage, who, &usage);
        cpu_ns = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * second +
                 (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * microsecond;
        switches = usage.ru_nvcsw + usage.ru_nivcsw;
    }
    std::int64_t cpu_ns, switches;
};

constexpr Ticks look_interval = 10'000'000;  // some milliseconds, by either clock

}  // namespace

bool CoreReader::attach(Tables& tables, bool from_tsc, const int* groups, Id group_count) {
    tables_ = &tables;
    from_tsc_ = from_tsc;
    group_count_ = group_count;
    std::uint64_t words[1 + max_values];
    for (Id index = 0; index < group_count; ++index) {
        Group& group = groups_[index];
        group.fd = groups[index];
        if (!read_id(group.fd, group.event_id) || read_words(group.fd, words) <= 0) return false;
        group.members = words[0];
        value_count_ += 2 + group.members;
    }
    const Ticks before = read_ticks(from_tsc);
    if (group_count == 0 || value_count_ > max_values || !read_all(words)) return false;
    const Ticks after = read_ticks(from_tsc);
    budget_.start(after, after - before + 1);
    if (const Id length = vector_length()) {
        has_sve_ = true;
        cpu_ns_ = Usage(RUSAGE_SELF).cpu_ns;
        watch_vectors(length, words);
    }
    return true;
}

void note_vector_length(Tables& tables) { note_length(tables, vector_length()); }

// A count of SVE operations has a known worth only between two reads that found the same length.
void CoreReader::watch_vectors(Id length, const std::uint64_t* values) {
    const bool is_same = length == last_read_.length;
    if (is_same) tables_->watched_cpu_ns.add(cpu_ns_ - last_read_.cpu_ns);
    for (Id index = 0; index < value_count_; ++index) {
        if (is_same) tables_->core[root_path].values[index].add(values[index] - last_read_.values[index]);
        last_read_.values[index] = values[index];
    }
    last_read_.length = length;
    last_read_.cpu_ns = cpu_ns_;
}

// The length is not noted, since no region has it.
void CoreReader::read_at_exit() {
    if (!has_sve_ || !(tables_->vector_lengths.get() & last_read_.length)) return;
    const int saved_errno = errno;
    look_due_ = 0;
    look_at_threads(read_ticks(from_tsc_));
    if (std::uint64_t values[max_values]; read_all(values)) watch_vectors(vector_length(), values);
    errno = saved_errno;
}

bool CoreReader::read_all(std::uint64_t* values) {
    for (const Group* group = groups_; group < groups_ + group_count_; ++group) {
        // The program may have closed the descriptor and reused its number: never read from a file of its own.
        std::uint64_t event_id = 0, words[1 + max_values];
        if (!read_id(group->fd, event_id) || event_id != group->event_id) return false;
        long size = read_words(group->fd, words);
        // The kernel refuses a group for a moment while a thread starts or ends.
        for (int retry = 0; retry < 4 && size < 0 && errno == ECHILD; ++retry) size = read_words(group->fd, words);
        const size_t count = 2 + group->members;
        if (size != static_cast<long>((1 + count) * sizeof words[0])) return false;
        std::memcpy(values, words + 1, count * sizeof words[0]);
        values += count;
    }
    return true;
}

// Each switch of a thread off its CPU blurs its top-down, so the merge needs to know of them. A process without
// workers pays for this only now and then.
void CoreReader::look_at_threads(Ticks now) {
    if (!has_workers_ && now < look_due_) return;
    const Usage all(RUSAGE_SELF);
    switches_ = all.switches;
    cpu_ns_ = all.cpu_ns;
    if (now < look_due_) return;
    look_due_ = now + look_interval;
    const Usage own(RUSAGE_THREAD);
    const std::int64_t worker_cpu_ns = std::max<std::int64_t>(all.cpu_ns - own.cpu_ns, 0);
    has_workers_ = worker_cpu_ns > millisecond + all.cpu_ns / 256;
    tables_->worker_cpu_ns.set(worker_cpu_ns);
    tables_->worker_switches.set(std::max<std::int64_t>(all.switches - own.switches, 0));
}

bool CoreReader::timed_read(std::uint64_t* values, Ticks& before, Ticks& after) {
    const int saved_errno = errno;
    before = read_ticks(from_tsc_);
    look_at_threads(before);
    const bool done = read_all(values);
    if (has_sve_ && done) {
        watch_vectors(vector_length(), values);
        note_length(*tables_, last_read_.length);
    }
    after = read_ticks(from_tsc_);
    budget_.charge(after - before);
    tables_->reading_time.add(after - before);
    errno = saved_errno;
    return done;
}

bool CoreReader::begin_visit(Id depth, Id path, Ticks began) {
    std::uint64_t values[max_values];
    Ticks before = 0, after = 0;
    const bool is_granted = budget_.grants(path, began);
    if (!budget_.is_due(path, began)) tables_->skips_calls.set(1);
    if (!is_granted || !timed_read(values, before, after)) return false;
    const CoreUpdate update(*tables_);
    OpenVisit& visit = tables_->open_visits[depth];
    visit.path.set(path);
    visit.began.set(began);
    visit.read_at.set(after);
    visit.switches.set(switches_);
    for (Id index = 0; index < value_count_; ++index) visit.values[index].set(values[index]);
    return true;
}

Ticks CoreReader::end_visit(Id depth) {
    std::uint64_t values[max_values];
    Ticks before = 0, after = 0;
    const bool done = timed_read(values, before, after);
    const CoreUpdate update(*tables_);
    OpenVisit& visit = tables_->open_visits[depth];
    const Id path = visit.path.get();
    visit.path.set(root_path);
    budget_.visited(path, after - visit.began.get());
    if (!done) return after;
    CoreSums& sums = tables_->core[path];
    sums.visits.add(1);
    sums.switches.add(switches_ - visit.switches.get());
    sums.window.add(before - visit.read_at.get());
    sums.covered.add(after - visit.began.get());
    for (Id index = 0; index < value_count_; ++index) sums.values[index].add(values[index] - visit.values[index].get());
    return after;
}

}  // namespace jobmeter::marker
