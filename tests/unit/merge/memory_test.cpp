// A merge that is short of threads. The job tests have one that is short of memory.
#include <gmock/gmock.h>
#include <pthread.h>

#include "merge/base/workers.hpp"

namespace jobmeter::merge {
namespace {

TEST(Shortage, OfThreadsLeavesTheWorkToTheCaller) {
    pthread_attr_t usual, impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, size_t{1} << 60);
    ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
    size_t done_here = 0;
    Workers{4}.in_order(
        "", 100, [](size_t) { return std::this_thread::get_id(); },
        [&, caller = std::this_thread::get_id()](size_t, std::thread::id worker) { done_here += worker == caller; });
    pthread_setattr_default_np(&usual);
    EXPECT_EQ(done_here, 100);
}

}  // namespace
}  // namespace jobmeter::merge
