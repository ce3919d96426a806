/* The types of tensors' elements, and their values. */
#ifndef GT_REPLAY_NUMBERS_H
#define GT_REPLAY_NUMBERS_H

#include "base/text.h"

enum gt_number_type {
	GT_UNTYPED,
	GT_NUMBER_BOOL,
	GT_NUMBER_INT8,
	GT_NUMBER_UINT8,
	GT_NUMBER_INT16,
	GT_NUMBER_UINT16,
	GT_NUMBER_INT32,
	GT_NUMBER_UINT32,
	GT_NUMBER_INT64,
	GT_NUMBER_UINT64,
	GT_NUMBER_FLOAT32,
	GT_NUMBER_BFLOAT16,
	GT_NUMBER_FLOAT16,
	GT_NUMBER_FLOAT64,
	GT_NUMBER_E4M3,
	GT_NUMBER_E5M2,
	GT_NUMBER_E4M3_FNUZ,
	GT_NUMBER_E5M2_FNUZ,
	GT_NUMBER_TYPES
};

/* A float's magnitude is its bits without the sign. Those above `largest` are not finite. */
struct gt_number_format {
	const char *name; /* PyTorch's. */
	uint32_t width;	  /* In bytes. */
	bool is_signed;
	uint32_t fraction_bits; /* 0 for any but a float. */
	/* Makes a value of the magnitude, once its fraction is where a double has it. */
	double scale;
	uint64_t largest;
	uint64_t infinity; /* Its magnitude, or UINT64_MAX where there is none. */
	uint64_t odd_nan;  /* The bits of a NaN that has a finite magnitude, or UINT64_MAX. */
};

extern const struct gt_number_format gt_number_formats[GT_NUMBER_TYPES];

static inline bool gt_number_is_float(enum gt_number_type type)
{
	return type >= GT_NUMBER_FLOAT32;
}

/* From PyTorch's name. A complex number is two floats. GT_UNTYPED for any other. */
enum gt_number_type gt_number_type_named(const char *name);

/* The element at `bytes`. A large integer is rounded. */
double gt_number_value(enum gt_number_type type, const void *bytes);
/* Of a float: stores a finite value, rounded towards zero. */
void gt_number_store(enum gt_number_type type, void *bytes, double value);
/* For people: "0.25", "NaN", "-infinity". */
struct gt_label gt_number_label(enum gt_number_type type, const void *bytes);
/* Whether four bytes without a type are rather an integer. As a float32 they would be below 1e-36,
 * or NaN. */
static inline bool gt_is_small_integer(int32_t word)
{
	return word > -(1 << 26) && word < 1 << 26;
}

/* Of a float: the step from 1 to the next number. */
double gt_number_epsilon(enum gt_number_type type);
/* The bits of a float's 1. */
uint64_t gt_number_one(enum gt_number_type type);

#endif
