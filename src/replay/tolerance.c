#include "replay/tolerance.h"

#include <math.h>

static size_t width_of(unsigned type)
{
	return type == GT_FLOAT_64 ? 8 : type == GT_FLOAT_32 ? 4 : 2;
}

static double from_half(uint32_t bits)
{
	int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
	double size = exponent == 31 ? (fraction ? NAN : INFINITY)
		      : exponent     ? ldexp(fraction + 1024, exponent - 25)
				     : ldexp(fraction, -24);

	return bits >> 15 ? -size : size;
}

static double element(unsigned type, const char *bytes)
{
	union {
		uint32_t bits;
		float single;
		double twice;
	} value = {0};

	memcpy(&value, bytes, width_of(type));
	if (type == GT_FLOAT_64)
		return value.twice;
	if (type == GT_FLOAT_16)
		return from_half(value.bits);
	if (type == GT_FLOAT_BRAIN_16)
		value.bits <<= 16;
	return value.single;
}

static bool is_close(struct gt_tolerance tolerance, unsigned type, const char *got,
		     const char *expected, size_t size)
{
	size_t width = width_of(type);

	for (size_t i = 0; i < size; i += width) {
		if (memcmp(got + i, expected + i, width) == 0)
			continue;
		double a = element(type, got + i), b = element(type, expected + i);

		if (isnan(a) && isnan(b))
			continue;
		if (!isfinite(a) || !isfinite(b) ||
		    fabs(a - b) > tolerance.absolute + tolerance.relative * fabs(b))
			return false;
	}
	return true;
}

unsigned gt_tolerance_types(uint64_t size)
{
	unsigned types = 0;

	for (unsigned type = GT_FLOAT_32; type <= GT_FLOAT_64; type <<= 1)
		types |= size % width_of(type) == 0 ? type : 0;
	return types;
}

unsigned gt_tolerance_check(struct gt_tolerance tolerance, unsigned types, const char *got,
			    const char *expected, size_t size)
{
	for (unsigned type = GT_FLOAT_32; type <= GT_FLOAT_64; type <<= 1)
		if (types & type && !is_close(tolerance, type, got, expected, size))
			types &= ~type;
	return types;
}
