/* How events travel through Chrome JSON and Perfetto. PyTorch's categories and arguments say most
 * of what an event is; the rest goes in arguments whose names begin "gt_". docs/exporting.md
 * lists them. Both directions are here, so that they cannot drift apart. */
#ifndef GT_STREAM_EXCHANGE_H
#define GT_STREAM_EXCHANGE_H

#include "stream/catalog.h"
#include "stream/event.h"

#define GT_EXCHANGE_KEYS 32

/* Zeroed but for the catalog is ready. What it returns lasts until its next use. */
struct gt_exchange {
	struct gt_catalog *catalog;
	GT_ARRAY(struct gt_arg) args;
	struct gt_buffer texts;
	gt_name keys[GT_EXCHANGE_KEYS];
};

void gt_exchange_finish(struct gt_exchange *exchange);

/* Writing. Out of memory, these set the catalog's `failed`. */

/* The category that tells viewers and importers the event's kind. */
gt_name gt_exchange_category(struct gt_exchange *exchange, const struct gt_event *event);
/* Fills exchange->args with the event's fields and own arguments. `tid` is the thread that a
 * reader will take it to be on. */
void gt_exchange_describe_event(struct gt_exchange *exchange, const struct gt_event *event,
				int64_t tid);
/* The same for a process whose times were all moved by `shift`. */
void gt_exchange_describe_process(struct gt_exchange *exchange, uint32_t process, int64_t shift);

#endif
