#include "replay/tolerance.h"

#include <math.h>

static bool is_close(struct gt_tolerance tolerance, enum gt_number_type type, const char *got,
		     const char *expected, size_t size)
{
	size_t width = gt_number_formats[type].width;

	for (size_t i = 0; i < size; i += width) {
		if (memcmp(got + i, expected + i, width) == 0)
			continue;
		double a = gt_number_value(type, got + i), b = gt_number_value(type, expected + i);

		if (isnan(a) && isnan(b))
			continue;
		if (!isfinite(a) || !isfinite(b) ||
		    fabs(a - b) > tolerance.absolute + tolerance.relative * fabs(b))
			return false;
	}
	return true;
}

/* A part of a float may look like one too, so all that differ must. */
static bool differ_as_integers(const char *got, const char *expected, size_t size)
{
	for (size_t i = 0; i < size; i += 4) {
		int32_t a = 0, b = 0;

		memcpy(&a, got + i, GT_MIN(size - i, 4));
		memcpy(&b, expected + i, GT_MIN(size - i, 4));
		if (a != b && !(gt_is_small_integer(a) && gt_is_small_integer(b)))
			return false;
	}
	return size % 4 == 0;
}

unsigned gt_tolerance_types(enum gt_number_type known, uint64_t size)
{
	unsigned types = 0;

	if (known)
		return gt_number_is_float(known) ? 1u << known : 0;
	for (unsigned type = GT_NUMBER_FLOAT32; type <= GT_NUMBER_FLOAT64; type++)
		types |= size % gt_number_formats[type].width == 0 ? 1u << type : 0;
	return types;
}

unsigned gt_tolerance_check(struct gt_tolerance tolerance, unsigned types, bool is_guess,
			    const char *got, const char *expected, size_t size)
{
	if (is_guess && differ_as_integers(got, expected, size))
		return 0;
	for (unsigned type = GT_NUMBER_FLOAT32; type < GT_NUMBER_TYPES; type++)
		if (types >> type & 1 && !is_close(tolerance, type, got, expected, size))
			types &= ~(1u << type);
	return types;
}

void gt_difference_measure(struct gt_difference *difference, uint64_t offset, const char *got,
			   const char *expected, size_t size)
{
	enum gt_number_type type = difference->type;
	size_t width = gt_number_formats[type].width;

	for (size_t i = 0; i + width <= size; i += width) {
		if (memcmp(got + i, expected + i, width) == 0)
			continue;
		double error =
			fabs(gt_number_value(type, got + i) - gt_number_value(type, expected + i));

		if (isnan(error))
			error = INFINITY;
		if (difference->elements++ && error <= difference->largest)
			continue;
		difference->largest = error;
		difference->worst = (offset + i) / width;
		memcpy(difference->got, got + i, width);
		memcpy(difference->expected, expected + i, width);
	}
}
