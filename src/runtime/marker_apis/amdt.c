/* CodeXL's activity logger, which is behind the marker macros of the HCC era's HIP, and HIP's own
 * start and stop. Today's HIP answers those two with an error. */
#include "runtime/api.h"
#include "runtime/control/switch.h"
#include "runtime/markers.h"
#include "runtime/symbols.h"

enum {
	AL_SUCCESS = 0,
	AL_UNBALANCED_MARKER = -3,
	AL_NULL_MARKER_NAME = -5,
};

enum {
	MODE_TRACE = 1,
	MODE_COUNTERS = 2,
};

#define EXPORTED(name, parameters)                                                                 \
	GT_EXPORT int name parameters;                                                             \
	GT_SUBSTITUTE(name);                                                                       \
	int name parameters

EXPORTED(amdtInitializeActivityLogger, (void))
{
	return AL_SUCCESS;
}

EXPORTED(amdtFinalizeActivityLogger, (void))
{
	return AL_SUCCESS;
}

EXPORTED(amdtBeginMarker, (const char *name, const char *group, const char *user))
{
	(void)user;
	if (!name)
		return AL_NULL_MARKER_NAME;
	gt_marker_push_in_group(name, group);
	return AL_SUCCESS;
}

EXPORTED(amdtEndMarkerEx, (const char *name, const char *group, const char *user))
{
	(void)user;
	return gt_marker_pop_in_group(name, group) < 0 ? AL_UNBALANCED_MARKER : AL_SUCCESS;
}

EXPORTED(amdtEndMarker, (void))
{
	return amdtEndMarkerEx(NULL, NULL, NULL);
}

static int switch_to(bool on, int mode)
{
	if (mode & (MODE_TRACE | MODE_COUNTERS))
		gt_switch_for_program(on);
	return 0;
}

EXPORTED(amdtResumeProfiling, (int mode))
{
	return switch_to(true, mode);
}

EXPORTED(amdtStopProfiling, (int mode))
{
	return switch_to(false, mode);
}

EXPORTED(hipProfilerStart, (void))
{
	return switch_to(true, MODE_TRACE);
}

EXPORTED(hipProfilerStop, (void))
{
	return switch_to(false, MODE_TRACE);
}

EXPORTED(hipProfilerEnd, (void))
{
	return switch_to(false, MODE_TRACE);
}
