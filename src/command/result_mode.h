/* Who may read a result: nobody who may not read all of its inputs. */
#ifndef GT_COMMAND_RESULT_MODE_H
#define GT_COMMAND_RESULT_MODE_H

#include "base/new_file.h"
#include "command/command.h"

/* 0777, 0770 or 0700. */
mode_t gt_result_mode_limit(const struct gt_new_file *result, const struct gt_words *inputs);

#endif
