/**
 * @file
 * HIP's marker macros, which today's HIP defines as nothing. Put this folder's parent ahead of
 * HIP's own headers, and they name ranges for gputape on any back end. No library is needed.
 */
#ifndef GPUTAPE_COMPAT_HIP_PROFILE_H
#define GPUTAPE_COMPAT_HIP_PROFILE_H

#include "../../markers.h"

/** @cond */
static inline char gputape_group_begin_(const char *name, const char *group)
{
	if (GPUTAPE_TABLE_HAS_(push_in_group))
		gputape_markers_()->push_in_group(name, group);
	return 0;
}

static inline void gputape_group_end_(const char *scope)
{
	(void)scope;
	if (GPUTAPE_TABLE_HAS_(pop_in_group))
		gputape_markers_()->pop_in_group();
}
/** @endcond */

#if !defined(ENABLE_HIP_PROFILE) || ENABLE_HIP_PROFILE
/** Opens a range on this thread. Like HIP's, each of these brings its own semicolon. */
#define HIP_BEGIN_MARKER(name, group) gputape_group_begin_(name, group);
/** Ends this thread's innermost one. */
#define HIP_END_MARKER() gputape_group_end_(NULL);
/** A range from here to the end of the block. */
#define HIP_SCOPED_MARKER(name, group)                                                             \
	const char GPUTAPE_UNIQUE_(__COUNTER__)                                                    \
		__attribute__((cleanup(gputape_group_end_), unused)) =                             \
			gputape_group_begin_(name, group);
#else
#define HIP_BEGIN_MARKER(name, group)
#define HIP_END_MARKER()
#define HIP_SCOPED_MARKER(name, group)
#endif

#endif
