// Comes before each source file of a library that loads anywhere, and takes back the settings that would make it
// call functions of the C++ runtime, of a recent glibc, or of glibc alone.
#pragma once

#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#undef _GLIBCXX_DEBUG
#undef _GLIBCXX_ASSERTIONS
#define _GLIBCXX_NO_ASSERTIONS 1
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <features.h>

// From glibc 2.38 on, these give sscanf and strtol new names.
#undef __GLIBC_USE_C2X_STRTOL
#undef __GLIBC_USE_C23_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0
#define __GLIBC_USE_C23_STRTOL 0
