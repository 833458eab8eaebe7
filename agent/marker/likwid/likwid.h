/* Older codes include the markers by this name. The rest of LIKWID's interface is not here. */
#include "likwid-marker.h"
