// A merge that is short of threads or of memory.
#include "merge/base/memory.hpp"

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

// As operator new does when it finds none.
void run_out_of_memory() { std::get_new_handler()(); }

TEST(Shortage, OfMemoryIsAnErrorWithARemedy) {
    EXPECT_THAT([] { minding_memory(run_out_of_memory); },
                ::testing::Throws<Error>(::testing::Property(&Error::remedy, ::testing::HasSubstr("ulimit -v"))));
}

TEST(Shortage, OfMemoryInADestructorIsSaidTooAndKeepsTheStatus) {
    EXPECT_EXIT(minding_memory([]() noexcept { run_out_of_memory(); }, 7), ::testing::ExitedWithCode(7),
                "not enough memory.*remedy");
}

}  // namespace
}  // namespace jobmeter::merge
