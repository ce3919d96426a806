#ifndef GT_BASE_ERROR_H
#define GT_BASE_ERROR_H

#define GT_PRINTF(format_index, first_argument)                                                    \
	__attribute__((format(printf, format_index, first_argument)))
#define GT_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define GT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define GT_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define GT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* A function that can fail returns -1 or NULL and fills one of these.
 * The message names the file, the place and the remedy. */
struct gt_error {
	char message[1024];
};

void gt_error_set(struct gt_error *err, const char *format, ...) GT_PRINTF(2, 3);

/* Both evaluate to -1, for "return gt_fail(...)". */
#define gt_fail(err, ...) (gt_error_set(err, __VA_ARGS__), -1)
#define gt_fail_memory(err) gt_fail(err, "out of memory")

#endif
