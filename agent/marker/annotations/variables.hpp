// NVTX and Kokkos ask getenv for the path of a tool. A preloaded library answers them, and the environment stays as it
// is: a variable would replace a tool that the job's script names, and would reach the jobs that the script submits.
#pragma once

namespace jobmeter::annotations {

// What getenv gives, where the environment has `value`. Each of these libraries defines it.
char* answer_for(const char* variable, char* value);

// Whether `text` is among the constants of the code that has asked for `variable`.
bool asker_has(const char* variable, const char* text);

// The path of this library's tool, which lies beside it. Null outside a run that is still going on.
char* tool_path(const char* file_name);

}  // namespace jobmeter::annotations
