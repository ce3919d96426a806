/* Values as several formats write them. */
#ifndef GT_EXPORT_VALUES_H
#define GT_EXPORT_VALUES_H

#include "stream/catalog.h"
#include "stream/event.h"

/* A finite number, with digits enough to read it back exactly. */
void gt_export_double(struct gt_buffer *out, double value);
/* Unescaped: text as it is, and anything else as JSON has it. */
void gt_export_value(struct gt_buffer *out, const struct gt_arg *arg);

void gt_export_json_name(struct gt_buffer *out, const struct gt_catalog *catalog, gt_name name);
/* The members of an object, without its braces. */
void gt_export_json_members(struct gt_buffer *out, const struct gt_catalog *catalog,
			    const struct gt_arg *args, size_t count);

#endif
