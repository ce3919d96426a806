#include "stream/event.h"

const char *gt_event_kind_name(enum gt_event_kind kind)
{
	static const char *const names[GT_EVENT_KINDS] = {
		"call",	 "kernel",     "copy",	  "memset",	"marker", "function",
		"other", "call_count", "counter", "allocation", "flow",	  "scheduled",
	};

	return kind < GT_EVENT_KINDS ? names[kind] : "unknown";
}

const char *gt_direction_name(enum gt_direction direction)
{
	static const char *const names[GT_DIRECTIONS] = {"unknown", "HtoD", "DtoH",
							 "DtoD",    "HtoH", "PtoP"};

	return names[direction < GT_DIRECTIONS ? direction : GT_DIRECTION_UNKNOWN];
}
