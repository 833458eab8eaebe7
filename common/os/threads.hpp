#pragma once

namespace jobmeter {

// Threads that allocate much are faster with a heap each, so they may keep them where `ulimit -v` is not set.
enum class Heaps { one, one_under_a_limit };

// Left alone, glibc gives each thread a stack as large as `ulimit -s` and a heap of 64 MB, which count against
// `ulimit -v`. Call it before the first thread starts. A program that this one executes inherits nothing of it.
void make_threads_small(Heaps heaps);

}  // namespace jobmeter
