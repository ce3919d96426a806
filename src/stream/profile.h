/* A profile travels in the event stream as instants of kind GT_EVENT_OTHER, so that it survives
 * export and merge. Each adds some calls to one node of a thread's call tree. Its arguments are
 * those of GT_PROFILE_FIELDS, and the key of each measure that was taken. */
#ifndef GT_STREAM_PROFILE_H
#define GT_STREAM_PROFILE_H

#define GT_PROFILE_CATEGORY "call_tree"
/* A root of this name holds the calls that found the tree full. */
#define GT_PROFILE_OTHER_PATHS "(other paths)"

/* Nodes are unique in a process, and a root's parent is 0. The squares of the durations are summed
 * in 128 bits. */
#define GT_PROFILE_FIELDS(FIELD)                                                                   \
	FIELD(node)                                                                                \
	FIELD(parent)                                                                              \
	FIELD(calls)                                                                               \
	FIELD(total_ns)                                                                            \
	FIELD(min_ns)                                                                              \
	FIELD(max_ns)                                                                              \
	FIELD(squares_low)                                                                         \
	FIELD(squares_high)

enum gt_measure {
#define GT_MEASURE(name, key, heading, type, source) GT_MEASURE_##key,
#include "stream/measures.def"
#undef GT_MEASURE
	GT_MEASURES
};

#endif
