#ifndef GT_BASE_JSON_CHECK_H
#define GT_BASE_JSON_CHECK_H

#include <stdbool.h>
#include <stddef.h>

/* Whether the bytes are one strictly valid JSON value in UTF-8, nested at most 1,024 deep. */
bool gt_json_is_valid(const char *bytes, size_t size);
/* Where they stop being that, or NULL. */
const char *gt_json_first_fault(const char *bytes, size_t size);

#endif
