#include "base/number.h"

#include "base/error.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct unit {
	const char *suffix;
	uint64_t scale;
};

static bool parse_scaled(const char *text, const struct unit *units, size_t unit_count,
			 uint64_t *value)
{
	const unsigned __int128 most_digits = (unsigned __int128)1 << 80;
	unsigned __int128 digits = 0, divisor = 1;
	bool point = false, any = false;

	for (; isdigit((unsigned char)*text) || (*text == '.' && !point); text++) {
		if (*text == '.') {
			point = true;
			continue;
		}
		digits = digits * 10 + (unsigned)(*text - '0');
		divisor *= point ? 10 : 1;
		any = true;
		if (digits > most_digits || divisor > most_digits)
			return false;
	}
	text += strspn(text, " ");
	for (size_t i = 0; any && i < unit_count; i++) {
		if (strcasecmp(text, units[i].suffix) == 0) {
			digits = (digits * units[i].scale + divisor / 2) / divisor;
			*value = (uint64_t)digits;
			return digits <= UINT64_MAX;
		}
	}
	return false;
}

bool gt_parse_uint(const char *text, uint64_t *value)
{
	return !strchr(text, '.') && parse_scaled(text, &(struct unit){"", 1}, 1, value);
}

bool gt_parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{"", 1},
		{"b", 1},
		{"k", 1 << 10},
		{"kb", 1 << 10},
		{"kib", 1 << 10},
		{"m", 1 << 20},
		{"mb", 1 << 20},
		{"mib", 1 << 20},
		{"g", 1 << 30},
		{"gb", 1 << 30},
		{"gib", 1 << 30},
		{"t", 1ull << 40},
		{"tb", 1ull << 40},
		{"tib", 1ull << 40},
	};

	return parse_scaled(text, units, GT_COUNT_OF(units), bytes);
}

bool gt_parse_duration(const char *text, int64_t *ns)
{
	static const struct unit units[] = {
		{"", 1000000000}, {"s", 1000000000},	{"ms", 1000000},
		{"us", 1000},	  {"\xc2\xb5s", 1000},	{"\xce\xbcs", 1000},
		{"ns", 1},	  {"min", 60000000000}, {"h", 3600000000000},
	};
	bool negative = *text == '-';
	uint64_t magnitude;

	text += negative || *text == '+';
	if (!parse_scaled(text, units, GT_COUNT_OF(units), &magnitude) || magnitude > INT64_MAX)
		return false;
	*ns = negative ? -(int64_t)magnitude : (int64_t)magnitude;
	return true;
}

struct gt_digits gt_real_digits(double value)
{
	struct gt_digits digits;

	snprintf(digits.text, sizeof(digits.text), "%.15g", value);
	if (strtod(digits.text, NULL) != value)
		snprintf(digits.text, sizeof(digits.text), "%.17g", value);
	return digits;
}

bool gt_parse_real(const char *text, double *value)
{
	char *end;
	double number = strtod(text, &end);

	if (end == text || *end || !isfinite(number) || number < 0)
		return false;
	*value = number;
	return true;
}
