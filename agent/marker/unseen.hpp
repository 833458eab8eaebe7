// Writes to memory that threads share, made without the C library. In a program built with ThreadSanitizer, that sees
// what this library does through memcpy, memset and mmap, but not the atomics that order it, and would report races.
// Reads may use strcmp and memcmp, as long as it has seen no write.
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace jobmeter::marker {

// Volatile, or the compiler would turn these loops into the very calls.
inline void copy_unseen(volatile char* to, const char* from, size_t size) {
    for (size_t at = 0; at < size; ++at) to[at] = from[at];
}

template <size_t count>
void clear_unseen(std::uint64_t (&words)[count]) {
    for (volatile std::uint64_t& word : words) word = 0;
}

inline void* map_unseen(size_t size, long flags, long fd) {
    return reinterpret_cast<void*>(syscall(SYS_mmap, nullptr, size, long{PROT_READ | PROT_WRITE}, flags, fd, 0L));
}

}  // namespace jobmeter::marker
