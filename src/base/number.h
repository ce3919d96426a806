/* Numbers as users type and read them. Each parser takes the whole text or returns false. */
#ifndef GT_BASE_NUMBER_H
#define GT_BASE_NUMBER_H

#include <stdbool.h>
#include <stdint.h>

bool gt_parse_uint(const char *text, uint64_t *value);
/* Finite, and not negative. */
bool gt_parse_real(const char *text, double *value);
/* "4096", "64K", "1.5G", "2MiB": powers of 1,024. */
bool gt_parse_size(const char *text, uint64_t *bytes);
/* "1.5" (seconds), "-20ms", "3us", "7ns", exactly. */
bool gt_parse_duration(const char *text, int64_t *ns);

struct gt_digits {
	char text[32];
};

/* With 15 digits if they read back as the same value, and otherwise with 17. */
struct gt_digits gt_real_digits(double value);

#endif
