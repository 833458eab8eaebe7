// A read-only view of one array in a file, which maps only as much of the array as has been asked for. The tables are
// 40 MB a process and nearly all unused, and mapped whole they would exceed a `ulimit -v` on a node of many ranks.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <type_traits>

#include "common/os/fd.hpp"

namespace jobmeter {

// The address space has no room for the window.
struct CannotMap {};

template <class Array>
class Window {
public:
    using Element = std::remove_extent_t<Array>;

    // The file must hold the whole array, and must not be able to shrink. Throws CannotMap.
    Window(const Fd& file, size_t offset) : lead_(offset % page_size()), size_(size_for(1)) {
        pages_ = mmap(nullptr, size_, PROT_READ, MAP_SHARED | MAP_NORESERVE, file.get(), offset - lead_);
        if (pages_ == MAP_FAILED) throw CannotMap();
    }
    ~Window() { munmap(pages_, size_); }
    Window(const Window&) = delete;

    // These throw CannotMap. They may move the window, so what they returned before is no longer valid.
    const Element& operator[](size_t index) { return first(index + 1).back(); }
    std::span<const Element> first(size_t count) {
        if (count > std::extent_v<Array>) throw CannotMap();
        if (lead_ + count * sizeof(Element) > size_) grow(std::min(2 * count, std::extent_v<Array>));
        return {&front(), count};
    }

    const Element& front() const { return *reinterpret_cast<const Element*>(static_cast<const char*>(pages_) + lead_); }
    // The start of the page in which the array begins.
    const void* first_page() const { return pages_; }

private:
    static size_t page_size() { return sysconf(_SC_PAGESIZE); }
    size_t size_for(size_t count) const {
        return (lead_ + count * sizeof(Element) + page_size() - 1) / page_size() * page_size();
    }

    void grow(size_t count) {
        void* const moved = mremap(pages_, size_, size_for(count), MREMAP_MAYMOVE);
        if (moved == MAP_FAILED) throw CannotMap();
        pages_ = moved;
        size_ = size_for(count);
    }

    size_t lead_, size_;
    void* pages_;
};

}  // namespace jobmeter
