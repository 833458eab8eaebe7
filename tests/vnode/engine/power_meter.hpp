#pragma once
#include "model.hpp"

// What an ACPI power meter shows, in microwatts: the mean over the last whole window.
u64 metered_power(const Model& model, int die, const FileSpec& file, double now);
