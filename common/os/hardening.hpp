// The build puts this before each file of the agent. Only the compiler knows whether it optimises, which glibc's
// checks need, and whether the system has chosen their level already.
#pragma once

#if defined __OPTIMIZE__ && !defined _FORTIFY_SOURCE
#define _FORTIFY_SOURCE 2  // NOLINT(bugprone-reserved-identifier)
#endif

#ifndef _GLIBCXX_ASSERTIONS
#define _GLIBCXX_ASSERTIONS 1  // NOLINT(bugprone-reserved-identifier)
#endif
