#include "import/io/decimal.h"

#include "import/io/span.h"

#include <ctype.h>
#include <endian.h>
#include <math.h>
#include <stdlib.h>

/* Any more would overflow for a digit that is not 0, however long the fraction of a real file. */
#define LARGEST_EXPONENT 100000000

static bool is_digit(char byte)
{
	return byte >= '0' && byte <= '9';
}

static bool push_digit(uint64_t *value, unsigned base, unsigned digit)
{
	return !__builtin_mul_overflow(*value, base, value) &&
	       !__builtin_add_overflow(*value, digit, value);
}

static bool with_sign(uint64_t magnitude, bool negative, int64_t *value)
{
	if (magnitude > (uint64_t)INT64_MAX + negative)
		return false;
	*value = (int64_t)(negative ? 0 - magnitude : magnitude);
	return true;
}

static bool take_sign(struct gt_text *text)
{
	bool negative = gt_span_starts(*text, "-");

	if (negative || gt_span_starts(*text, "+"))
		*text = gt_span_after(*text, 1);
	return negative;
}

static struct gt_text take_digits(struct gt_text *text)
{
	struct gt_text digits = {text->bytes, 0};

	while (digits.size < text->size && is_digit(text->bytes[digits.size]))
		digits.size++;
	*text = gt_span_after(*text, digits.size);
	return digits;
}

static bool parse_exponent(struct gt_text text, int64_t *exponent)
{
	*exponent = 0;
	if (!text.size)
		return true;
	if ((text.bytes[0] | 0x20) != 'e')
		return false;
	text = gt_span_after(text, 1);

	bool negative = take_sign(&text);
	struct gt_text digits = take_digits(&text);

	for (size_t i = 0; i < digits.size; i++)
		*exponent = GT_MIN(*exponent * 10 + digits.bytes[i] - '0', LARGEST_EXPONENT);
	*exponent = negative ? -*exponent : *exponent;
	return digits.size && !text.size;
}

static bool scale_any(struct gt_text text, int scale, int64_t *value)
{
	text = gt_span_trim(text);

	bool negative = take_sign(&text);
	struct gt_text whole = take_digits(&text);
	struct gt_text fraction = {0};
	int64_t exponent;

	if (gt_span_starts(text, ".")) {
		text = gt_span_after(text, 1);
		fraction = take_digits(&text);
	}
	if (!(whole.size + fraction.size) || !parse_exponent(text, &exponent))
		return false;

	int64_t digits = (int64_t)(whole.size + fraction.size);
	int64_t kept = (int64_t)whole.size + exponent + scale;
	uint64_t magnitude = 0;
	unsigned first_dropped = 0;
	bool more_dropped = false;

	for (int64_t i = 0; i < digits; i++) {
		size_t place = (size_t)i;
		unsigned digit =
			(unsigned)(place < whole.size ? whole.bytes[place]
						      : fraction.bytes[place - whole.size]) -
			'0';

		if (i < kept && !push_digit(&magnitude, 10, digit))
			return false;
		if (i == kept)
			first_dropped = digit;
		more_dropped |= i > kept && digit;
	}
	for (int64_t i = digits; i < kept && magnitude; i++)
		if (!push_digit(&magnitude, 10, 0))
			return false;

	bool round_up =
		first_dropped > 5 || (first_dropped == 5 && (more_dropped || magnitude & 1));

	return push_digit(&magnitude, 1, round_up) && with_sign(magnitude, negative, value);
}

/* Up to eight digits at once: pairs, then fours, then the whole. It reads eight bytes. */
static inline bool read_few_digits(const char *at, size_t count, uint64_t *value)
{
	const uint64_t ones = 0x0101010101010101u;
	uint64_t digits;

	memcpy(&digits, at, sizeof(digits));
	digits = (le64toh(digits) ^ ones * '0') << 8 * (8 - count);
	if ((digits | (digits + ones * 6)) & ones * 0xf0)
		return false;
	digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ffu;
	digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffffu;
	*value = (uint32_t)(digits * 10000 + (digits >> 32));
	return true;
}

bool gt_decimal_scaled(struct gt_text text, int scale, int64_t *value)
{
	if (!text.size)
		return false;

	/* Nearly every time is a few digits that need no rounding and cannot overflow. */
	const char *at = text.bytes;
	const char *end = at + text.size;
	uint64_t magnitude = 0;
	int missing = scale;

	for (uint64_t eight; end - at >= 8 && read_few_digits(at, 8, &eight); at += 8)
		magnitude = magnitude * 100000000 + eight;
	for (; at < end && is_digit(*at); at++)
		magnitude = magnitude * 10 + (uint64_t)(*at - '0');
	if (at == text.bytes || at - text.bytes + scale > 19)
		return scale_any(text, scale, value);
	if (at < end && *at == '.')
		for (at++; at < end && missing && is_digit(*at); at++, missing--)
			magnitude = magnitude * 10 + (uint64_t)(*at - '0');
	if (at < end)
		return scale_any(text, scale, value);
	while (missing--)
		magnitude *= 10;
	return with_sign(magnitude, false, value);
}

bool gt_decimal_thousandths(struct gt_text text, int64_t *value)
{
	if (!text.size)
		return false;
	bool has_fraction = text.size > 4 && text.bytes[text.size - 4] == '.';
	size_t whole = text.size - (has_fraction ? 4 : 0), leading = whole > 8 ? whole - 8 : 0;
	uint64_t high = 0, low, fraction = 0;

	if (whole > 16 || (leading && !read_few_digits(text.bytes, leading, &high)) ||
	    !read_few_digits(text.bytes + leading, whole - leading, &low) ||
	    (has_fraction && !read_few_digits(text.bytes + whole + 1, 3, &fraction)))
		return gt_decimal_scaled(text, 3, value);
	return with_sign((high * 100000000 + low) * 1000 + fraction, false, value);
}

static bool parse_digits(struct gt_text text, uint64_t *value)
{
	uint64_t sum = 0; /* Through `value`, each digit would wait for a store. */
	uint64_t low;

	if (text.size > 8 && text.size <= 16 && read_few_digits(text.bytes, text.size - 8, &sum) &&
	    read_few_digits(text.bytes + text.size - 8, 8, &low)) {
		*value = sum * 100000000 + low;
		return true;
	}
	*value = sum = 0;
	for (size_t i = 0; i < text.size; i++)
		if (!is_digit(text.bytes[i]) ||
		    !push_digit(&sum, 10, (unsigned)(text.bytes[i] - '0')))
			return false;
	*value = sum;
	return text.size;
}

bool gt_decimal_integer(struct gt_text text, int64_t *value)
{
	bool negative = gt_span_starts(text, "-");
	uint64_t magnitude;

	return text.size && parse_digits(gt_span_after(text, negative), &magnitude) &&
	       with_sign(magnitude, negative, value);
}

bool gt_decimal_unsigned(struct gt_text text, uint64_t *value)
{
	if (!gt_span_starts(text, "0x"))
		return parse_digits(text, value);
	*value = 0;
	for (size_t i = 2; i < text.size; i++) {
		char byte = text.bytes[i];
		int digit = is_digit(byte) ? byte - '0' : (byte | 0x20) - 'a' + 10;

		if (!isxdigit((unsigned char)byte) || !push_digit(value, 16, (unsigned)digit))
			return false;
	}
	return text.size > 2;
}

bool gt_decimal_double(struct gt_text text, double *value)
{
	char copy[400];
	char *end;

	if (!text.size || text.size >= sizeof(copy))
		return false;
	memcpy(copy, text.bytes, text.size);
	copy[text.size] = '\0';
	*value = strtod(copy, &end);
	return end == copy + text.size && isfinite(*value);
}

int64_t gt_decimal_leading(struct gt_text text)
{
	int64_t value;

	return text.size && gt_decimal_integer(take_digits(&text), &value) ? value : 0;
}
