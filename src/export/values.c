#include "export/values.h"

#include "base/number.h"
#include "base/text.h"

#define LARGEST_EXACT_INTEGER 0x1p53

void gt_export_double(struct gt_buffer *out, double value)
{
	if (value >= -LARGEST_EXACT_INTEGER && value <= LARGEST_EXACT_INTEGER &&
	    value == (double)(int64_t)value)
		gt_buffer_int(out, (int64_t)value);
	else
		gt_buffer_text(out, gt_real_digits(value).text);
}

/* printf would take a tenth of an export's time. */
static void put_hexadecimal(struct gt_buffer *out, uint64_t value)
{
	size_t size = 2 + (size_t)(67 - __builtin_clzll(value | 1)) / 4;
	char *first = gt_buffer_reserve(out, size);

	if (!first)
		return;
	out->size += size;
	for (; size > 2; value >>= 4)
		first[--size] = "0123456789abcdef"[value & 15];
	first[0] = '0';
	first[1] = 'x';
}

void gt_export_value(struct gt_buffer *out, const struct gt_arg *arg)
{
	switch (arg->type) {
	case GT_ARG_INT:
		gt_buffer_int(out, arg->integer);
		break;
	case GT_ARG_UINT:
		gt_buffer_uint(out, arg->unsigned_integer);
		break;
	case GT_ARG_POINTER:
		put_hexadecimal(out, arg->unsigned_integer);
		break;
	case GT_ARG_TEXT:
	case GT_ARG_JSON:
		gt_buffer_append(out, arg->text.bytes, arg->text.size);
		break;
	}
}

void gt_export_json_name(struct gt_buffer *out, const struct gt_catalog *catalog, gt_name name)
{
	struct gt_text text = gt_catalog_text(catalog, name);

	gt_text_json(out, text.bytes, text.size);
}

void gt_export_json_members(struct gt_buffer *out, const struct gt_catalog *catalog,
			    const struct gt_arg *args, size_t count)
{
	for (const struct gt_arg *arg = args; count--; arg++) {
		gt_export_json_name(out, catalog, arg->key);
		gt_buffer_byte(out, ':');
		if (arg->type == GT_ARG_TEXT) {
			gt_text_json(out, arg->text.bytes, arg->text.size);
		} else if (arg->type == GT_ARG_POINTER) {
			gt_buffer_byte(out, '"');
			gt_export_value(out, arg);
			gt_buffer_byte(out, '"');
		} else {
			gt_export_value(out, arg);
		}
		if (count)
			gt_buffer_byte(out, ',');
	}
}
