#include "host/measures.h"

#include "base/buffer.h"

#include <strings.h>

static const struct {
	const char *name;
	unsigned measures;
} known[] = {
	{"wall", 0},
#define GT_MEASURE(name, key, heading, type, source) {name, 1u << GT_MEASURE_##key},
#include "stream/measures.def"
#undef GT_MEASURE
	{"io", 1u << GT_MEASURE_read_bytes | 1u << GT_MEASURE_written_bytes},
};

static int fail_unknown(const char *word, size_t size, struct gt_error *err)
{
	struct gt_buffer names = {0};

	for (size_t i = 0; i < GT_COUNT_OF(known); i++)
		gt_buffer_printf(&names, "%s%s", i ? ", " : "", known[i].name);
	gt_error_set(err, "'%.*s' is no measure; choose from %s", (int)GT_MIN(size, 100), word,
		     gt_buffer_string(&names));
	gt_buffer_finish(&names);
	return -1;
}

int gt_measures_parse(const char *list, unsigned *measures, struct gt_error *err)
{
	static const char separators[] = ", \r\n";

	*measures = 0;
	while (list && *(list += strspn(list, separators))) {
		size_t size = strcspn(list, separators), i = 0;

		while (i < GT_COUNT_OF(known) &&
		       (strncasecmp(known[i].name, list, size) != 0 || known[i].name[size]))
			i++;
		if (i == GT_COUNT_OF(known))
			return fail_unknown(list, size, err);
		*measures |= known[i].measures;
		list += size;
	}
	return 0;
}
