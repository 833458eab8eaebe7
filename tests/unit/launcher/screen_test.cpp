#include <gmock/gmock.h>

#include "launcher/commands/monitoring.hpp"

namespace jobmeter {
namespace {

TEST(WatchedSummary, IsCutToTheRowsThatItsLinesTake) {
    const std::string text = "head\n" + std::string(61, 'x') + "\n\ntail\n";
    EXPECT_EQ(fitted_to_screen(text, 7, 30), text);
    EXPECT_EQ(fitted_to_screen(text, 6, 30), "head\n" + std::string(61, 'x') + "\n(--once shows the rest)\n");
    EXPECT_EQ(fitted_to_screen(text, 5, 30), "head\n(--once shows the rest)\n");
    EXPECT_EQ(fitted_to_screen(text, 1, 1), "(--once shows the rest)\n");
}

}  // namespace
}  // namespace jobmeter
