/* jobmeter's stand-in for LIKWID's marker header, so that a code with those markers builds without LIKWID.
 * With -DLIKWID_PERFMON the markers become jobmeter's regions; without it they are compiled away. */
#ifndef JOBMETER_LIKWID_MARKER_H
#define JOBMETER_LIKWID_MARKER_H

/* Codes rely on getting these from LIKWID's headers. */
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* None of these four is needed. */
void likwid_markerInit(void);
void likwid_markerThreadInit(void);
void likwid_markerNextGroup(void);
void likwid_markerClose(void);

/* These give 0, or -EFAULT: outside jobmeter, for a stop without a start, and for a reset of a running region. */
int likwid_markerRegisterRegion(const char* tag);
int likwid_markerStartRegion(const char* tag);
int likwid_markerStopRegion(const char* tag);
int likwid_markerResetRegion(const char* tag); /* for likwid_markerGetRegion only, not for the report */
int likwid_markerWriteFile(const char* path);  /* writes nothing */

/* This thread's seconds and calls, and no events. Any output may be null. */
void likwid_markerGetRegion(const char* tag, int* event_count, double* events, double* seconds, int* calls);

int likwid_getProcessorId(void);
/* Both bind the calling thread, and give 1 for success and 0 for failure. */
int likwid_pinProcess(int cpu);
int likwid_pinThread(int cpu);

#ifdef __cplusplus
}
#endif

#ifdef LIKWID_PERFMON
#define JOBMETER_IF_LIKWID(call) call
#else
#define JOBMETER_IF_LIKWID(call)
#endif

#define LIKWID_MARKER_INIT JOBMETER_IF_LIKWID(likwid_markerInit())
#define LIKWID_MARKER_THREADINIT JOBMETER_IF_LIKWID(likwid_markerThreadInit())
#define LIKWID_MARKER_SWITCH JOBMETER_IF_LIKWID(likwid_markerNextGroup())
#define LIKWID_MARKER_CLOSE JOBMETER_IF_LIKWID(likwid_markerClose())
#define LIKWID_MARKER_REGISTER(tag) JOBMETER_IF_LIKWID(likwid_markerRegisterRegion(tag))
#define LIKWID_MARKER_START(tag) JOBMETER_IF_LIKWID(likwid_markerStartRegion(tag))
#define LIKWID_MARKER_STOP(tag) JOBMETER_IF_LIKWID(likwid_markerStopRegion(tag))
#define LIKWID_MARKER_RESET(tag) JOBMETER_IF_LIKWID(likwid_markerResetRegion(tag))
#define LIKWID_MARKER_WRITE_FILE(path) JOBMETER_IF_LIKWID(likwid_markerWriteFile(path))
#define LIKWID_MARKER_GET(tag, event_count, events, seconds, calls) \
    JOBMETER_IF_LIKWID(likwid_markerGetRegion(tag, event_count, events, seconds, calls))

/* jobmeter does not measure GPUs. */
#define NVMON_MARKER_INIT
#define NVMON_MARKER_THREADINIT
#define NVMON_MARKER_SWITCH
#define NVMON_MARKER_CLOSE
#define NVMON_MARKER_REGISTER(tag)
#define NVMON_MARKER_START(tag)
#define NVMON_MARKER_STOP(tag)
#define NVMON_MARKER_RESET(tag)
#define NVMON_MARKER_WRITE_FILE(path)
#define NVMON_MARKER_GET(...)

#define ROCMON_MARKER_INIT
#define ROCMON_MARKER_THREADINIT
#define ROCMON_MARKER_SWITCH
#define ROCMON_MARKER_CLOSE
#define ROCMON_MARKER_REGISTER(tag)
#define ROCMON_MARKER_START(tag)
#define ROCMON_MARKER_STOP(tag)
#define ROCMON_MARKER_RESET(tag)
#define ROCMON_MARKER_WRITE_FILE(path)
#define ROCMON_MARKER_GET(...)

#define LIKWID_NVMARKER_INIT
#define LIKWID_NVMARKER_THREADINIT
#define LIKWID_NVMARKER_SWITCH
#define LIKWID_NVMARKER_CLOSE
#define LIKWID_NVMARKER_REGISTER(tag)
#define LIKWID_NVMARKER_START(tag)
#define LIKWID_NVMARKER_STOP(tag)
#define LIKWID_NVMARKER_RESET(tag)
#define LIKWID_NVMARKER_WRITE_FILE(path)
#define LIKWID_NVMARKER_GET(...)

#endif
