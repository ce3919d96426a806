/* rocprofv3's input file, whose JSON jobs or "pmc:" lines each stand for some options. */
#ifndef GT_COMPAT_ROCPROFV3_INPUT_H
#define GT_COMPAT_ROCPROFV3_INPUT_H

#include "compat/amd/stand_in.h"

/* `place` is for messages. `words` is NULL, or ends with NULL. */
typedef void gt_rocprofv3_job_fn(void *context, const char *place, char **words,
				 const char *subfolder);

int gt_rocprofv3_input_read(const char *path, const struct gt_option *options,
			    gt_rocprofv3_job_fn *add, void *context, struct gt_error *err);

/* 1 or 0 for a word that rocprofv3 takes as true or false, and otherwise -1. Accepts NULL. */
int gt_rocprofv3_parse_bool(const char *word);

#endif
