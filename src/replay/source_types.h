/* What the names of types stand for in OpenCL C, read in one pass without the preprocessor. A
 * struct counts as an array where all its members are of one type of float. */
#ifndef GT_REPLAY_SOURCE_TYPES_H
#define GT_REPLAY_SOURCE_TYPES_H

#include "base/names.h"

#define GT_SOURCE_SCALARS 12

/* The first is "void", which also stands for all that is no scalar or vector. */
extern const char *const gt_source_scalars[GT_SOURCE_SCALARS];

/* Gives an index in gt_source_scalars for a name that the text alone leaves open. */
typedef size_t gt_ask_compiler_fn(void *context, const char *name);

struct gt_source_type {
	size_t last_part; /* Plus 1. */
	size_t meaning;	  /* Plus 1, once it is known. */
};

/* The type of a struct's member, or one that a typedef gives. */
struct gt_source_part {
	gt_name type;
	size_t previous; /* Plus 1. */
};

/* Zeroed is empty. */
struct gt_source_types {
	struct gt_names names;
	GT_ARRAY(struct gt_source_type) types; /* By name. */
	GT_ARRAY(struct gt_source_part) parts;
	size_t questions;
	bool failed; /* Out of memory, so that no name is known. */
};

void gt_source_types_read(struct gt_source_types *types, const char *source);
/* Returns an index in gt_source_scalars. */
size_t gt_source_types_find(struct gt_source_types *types, const char *name,
			    gt_ask_compiler_fn *ask, void *context);
void gt_source_types_finish(struct gt_source_types *types);

#endif
