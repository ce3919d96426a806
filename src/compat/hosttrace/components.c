#include "compat/hosttrace/components.h"

#include "base/text.h"

void gt_measures_of_components(const char *components, struct gt_buffer *list,
			       struct gt_buffer *unknown)
{
	static const char separators[] = ",;: \t\r\n\"'";
	static const char *const measures[][2] = {
		{"cpu_clock", "cpu"},		{"user_clock", "user"},
		{"user_mode_time", "user"},	{"system_clock", "system"},
		{"kernel_mode_time", "system"}, {"peak_rss", "peak-memory"},
		{"page_faults", "page-faults"}, {"context_switch", "context-switches"},
		{"read_bytes", "read-bytes"},	{"read_char", "read-bytes"},
		{"written_", "written-bytes"},	{"wall_clock", "wall"},
		{"real_clock", "wall"},
	};

	while (components && *(components += strspn(components, separators))) {
		size_t size = strcspn(components, separators), i = 0;
		char word[64];

		snprintf(word, sizeof(word), "%.*s", (int)GT_MIN(size, sizeof(word)), components);
		components += size;
		while (i < GT_COUNT_OF(measures) && !strcasestr(word, measures[i][0]))
			i++;
		if (i < GT_COUNT_OF(measures)) {
			gt_buffer_printf(list, "%s,", measures[i][1]);
		} else {
			gt_buffer_text(unknown, unknown->size ? ", " : "");
			gt_text_terminal(unknown, word, strlen(word));
		}
	}
}
