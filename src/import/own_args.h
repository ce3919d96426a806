/* Reads back what stream/exchange.h adds to gputape's own JSON and Perfetto exports.
 * Values are plain text, with no quotes or escapes. */
#ifndef GT_IMPORT_OWN_ARGS_H
#define GT_IMPORT_OWN_ARGS_H

#include "import/import.h"

/* Puts an argument whose name begins "gt_" in its field, and says whether it did. They come before
 * "device" and "stream". `*thread` is set when the event's row is not its true thread. */
bool gt_own_arg(struct gt_import *import, struct gt_event *event, struct gt_text key,
		struct gt_text value, int64_t *thread);

/* Such as "rank" or "boot_id". Other keys are passed over. */
void gt_own_process_fact(struct gt_import *import, uint32_t process, struct gt_text key,
			 struct gt_text value);

#endif
