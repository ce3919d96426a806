#include "base/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

#define OPTIONS (PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_UTF)
#define BACKTRACKING_LIMIT 100000
#define WORKSPACE_SIZE (1 << 18)

static int add_line(struct gt_pattern *pattern, const char *text, size_t size, uint32_t options,
		    const char *place, struct gt_error *err)
{
	char cause[128] = "back-references are not supported";
	uint32_t references = 0;
	PCRE2_SIZE offset;
	int fault;
	void **code = gt_array_push(&pattern->lines);

	if (!code)
		return gt_fail_memory(err);
	*code = pcre2_compile((PCRE2_SPTR)text, size, options, &fault, &offset, NULL);
	if (*code)
		pcre2_pattern_info(*code, PCRE2_INFO_BACKREFMAX, &references);
	else
		pcre2_get_error_message(fault, (PCRE2_UCHAR *)cause, sizeof(cause));
	if (*code && !references)
		return 0;
	return gt_fail(err,
		       "%.600s: '%.*s' is no regular expression: %s; write .* for any text, and \\ "
		       "before a literal ( [ { * or +",
		       place, (int)GT_MIN(size, 150), text, cause);
}

int gt_pattern_compile(struct gt_pattern *pattern, const char *text, enum gt_pattern_case letters,
		       const char *place, struct gt_error *err)
{
	uint32_t options = OPTIONS | (letters == GT_ANY_CASE ? PCRE2_CASELESS : 0);

	*pattern = (struct gt_pattern){0};
	do {
		size_t size = strcspn(text, "\r\n");

		if (add_line(pattern, text, size, options, place, err) < 0) {
			gt_pattern_finish(pattern);
			return -1;
		}
		text += size + strspn(text + size, "\r\n");
	} while (*text);
	pattern->is_given = true;
	return 0;
}

/* Backtracking is quick for nearly every pattern, and endless for a few, such as (a+)+b. */
static bool line_matches(const pcre2_code *code, PCRE2_SPTR name, pcre2_match_data *data,
			 pcre2_match_context *limits)
{
	int result = pcre2_match(code, name, PCRE2_ZERO_TERMINATED, 0, 0, data, limits);

	if (result < PCRE2_ERROR_NOMATCH) {
		int *workspace = malloc(WORKSPACE_SIZE * sizeof(int));

		result = pcre2_dfa_match(code, name, PCRE2_ZERO_TERMINATED, 0, PCRE2_DFA_SHORTEST,
					 data, NULL, workspace, workspace ? WORKSPACE_SIZE : 0);
		free(workspace);
	}
	return result >= 0;
}

bool gt_pattern_matches(const struct gt_pattern *pattern, const char *name)
{
	if (!pattern->is_given)
		return false;
	pcre2_match_data *data = pcre2_match_data_create(1, NULL);
	pcre2_match_context *limits = pcre2_match_context_create(NULL);
	bool matches = false;

	if (limits)
		pcre2_set_match_limit(limits, BACKTRACKING_LIMIT);
	for (size_t i = 0; data && !matches && i < pattern->lines.count; i++)
		matches = line_matches(pattern->lines.items[i], (PCRE2_SPTR)name, data, limits);
	pcre2_match_context_free(limits);
	pcre2_match_data_free(data);
	return matches;
}

void gt_pattern_finish(struct gt_pattern *pattern)
{
	for (size_t i = 0; i < pattern->lines.count; i++)
		pcre2_code_free(pattern->lines.items[i]);
	free(pattern->lines.items);
	*pattern = (struct gt_pattern){0};
}
