/* ROCTx, of both roctracer and the ROCprofiler SDK. These take the place of the library's own
 * functions, which do nothing unless one of AMD's tools is listening. */
#include "runtime/api.h"
#include "runtime/control/switch.h"
#include "runtime/markers.h"
#include "runtime/symbols.h"

GT_EXPORT void roctxMarkA(const char *message)
{
	gt_marker_instant(0, message);
}
GT_SUBSTITUTE(roctxMarkA);

GT_EXPORT int roctxRangePushA(const char *message)
{
	return gt_marker_push(0, message);
}
GT_SUBSTITUTE(roctxRangePushA);

GT_EXPORT int roctxRangePop(void)
{
	return gt_marker_pop(0);
}
GT_SUBSTITUTE(roctxRangePop);

GT_EXPORT uint64_t roctxRangeStartA(const char *message)
{
	return gt_marker_start(0, message);
}
GT_SUBSTITUTE(roctxRangeStartA);

GT_EXPORT void roctxRangeStop(uint64_t range)
{
	gt_marker_end(range);
}
GT_SUBSTITUTE(roctxRangeStop);

GT_EXPORT int roctxNameOsThread(const char *name)
{
	gt_marker_name_thread(0, name);
	return 0;
}
GT_SUBSTITUTE(roctxNameOsThread);

/* Whichever thread is named, these switch the whole process. */
GT_EXPORT int roctxProfilerPause(uint64_t thread)
{
	(void)thread;
	gt_switch_for_program(false);
	return 0;
}
GT_SUBSTITUTE(roctxProfilerPause);

GT_EXPORT int roctxProfilerResume(uint64_t thread)
{
	(void)thread;
	gt_switch_for_program(true);
	return 0;
}
GT_SUBSTITUTE(roctxProfilerResume);
