#include "replay/declarations.h"

#include <stdio.h>

/* Without qualifiers and spaces. */
static const struct {
	const char *name;
	enum gt_number_type type;
} spellings[] = {
	{"float", GT_NUMBER_FLOAT32},
	{"double", GT_NUMBER_FLOAT64},
	{"cfloat_t", GT_NUMBER_FLOAT32}, /* PyOpenCL's complex numbers. */
	{"cdouble_t", GT_NUMBER_FLOAT64},
	{"half", GT_NUMBER_FLOAT16},
	{"__half", GT_NUMBER_FLOAT16},
	{"_Float16", GT_NUMBER_FLOAT16},
	{"c10::Half", GT_NUMBER_FLOAT16},
	{"__nv_bfloat16", GT_NUMBER_BFLOAT16},
	{"__hip_bfloat16", GT_NUMBER_BFLOAT16},
	{"hip_bfloat16", GT_NUMBER_BFLOAT16},
	{"c10::BFloat16", GT_NUMBER_BFLOAT16},
	{"__nv_fp8_e4m3", GT_NUMBER_E4M3},
	{"__nv_fp8_e5m2", GT_NUMBER_E5M2},
	{"__hip_fp8_e4m3", GT_NUMBER_E4M3},
	{"__hip_fp8_e5m2", GT_NUMBER_E5M2},
	{"__hip_fp8_e4m3_fnuz", GT_NUMBER_E4M3_FNUZ},
	{"__hip_fp8_e5m2_fnuz", GT_NUMBER_E5M2_FNUZ},
	{"bool", GT_NUMBER_BOOL},
	{"char", GT_NUMBER_INT8},
	{"signedchar", GT_NUMBER_INT8},
	{"uchar", GT_NUMBER_UINT8},
	{"unsignedchar", GT_NUMBER_UINT8},
	{"short", GT_NUMBER_INT16},
	{"ushort", GT_NUMBER_UINT16},
	{"unsignedshort", GT_NUMBER_UINT16},
	{"int", GT_NUMBER_INT32},
	{"uint", GT_NUMBER_UINT32},
	{"unsignedint", GT_NUMBER_UINT32},
	{"long", GT_NUMBER_INT64},
	{"longlong", GT_NUMBER_INT64},
	{"ulong", GT_NUMBER_UINT64},
	{"unsignedlong", GT_NUMBER_UINT64},
	{"unsignedlonglong", GT_NUMBER_UINT64},
};

static bool is_qualifier(const char *word, size_t length)
{
	static const char *const qualifiers[] = {"const", "volatile", "restrict"};

	for (size_t i = 0; i < GT_COUNT_OF(qualifiers); i++)
		if (strlen(qualifiers[i]) == length && !memcmp(word, qualifiers[i], length))
			return true;
	return false;
}

static enum gt_number_type pointee(const char *at, const char *end)
{
	char name[32];
	size_t size = 0, stars = 0;

	while (at < end) {
		size_t length = strcspn(at, " *,)");

		stars += *at == '*';
		if (!is_qualifier(at, length)) {
			if (size + length >= sizeof(name))
				return GT_UNTYPED;
			memcpy(name + size, at, length);
			size += length;
		}
		at += GT_MAX(length, 1);
	}
	name[size] = '\0';
	/* A vector's name is that of its elements, and their count. */
	for (size_t i = 0; stars == 1 && i < GT_COUNT_OF(spellings); i++) {
		size_t length = strlen(spellings[i].name);

		if (!strncmp(name, spellings[i].name, length) &&
		    length + strspn(name + length, "0123456789") == size)
			return spellings[i].type;
	}
	return GT_UNTYPED;
}

size_t gt_declared_types(const char *declaration, enum gt_number_type *types, size_t limit)
{
	const char *end = strrchr(declaration, ')'), *open = end;
	size_t count = 0;
	int depth = 1;

	while (open && open > declaration && depth) {
		open--;
		depth += (*open == ')') - (*open == '(');
	}
	if (depth || open + 1 == end)
		return 0;
	for (const char *first = open + 1, *at = first; at <= end; at++) {
		if (at == end || (!depth && *at == ',')) {
			if (count < limit)
				types[count] = pointee(first, at);
			count++;
			first = at + 1;
		}
		depth += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
	}
	return count;
}

size_t gt_cupy_types(const char *name, enum gt_number_type *types, size_t limit)
{
	const char *at = gt_starts_with(name, "cupy") ? strstr(name, "__") : NULL;
	size_t count = 0;

	for (at = at ? at + 1 : ""; *at && count < limit; at += 1 + strcspn(at + 1, "_")) {
		char word[16];

		snprintf(word, sizeof(word), "%.*s", (int)GT_MIN(strcspn(at + 1, "_"), 15), at + 1);
		types[count++] = gt_number_type_named(word);
	}
	return count;
}
