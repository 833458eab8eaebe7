#pragma once

#include <gtest/gtest.h>

#include <filesystem>

namespace jobmeter {

class InTemporaryFolder : public testing::Test {
protected:
    InTemporaryFolder() : folder(testing::TempDir() + "jobmeter-XXXXXX") { folder = mkdtemp(folder.data()); }
    ~InTemporaryFolder() override { std::filesystem::remove_all(folder); }

    std::string folder;
};

}  // namespace jobmeter
