#include "base/pattern.h"
#include "unit.h"

#include <locale.h>
#include <string.h>

static bool matches(const char *text, enum gt_pattern_case letters, const char *name)
{
	struct gt_pattern pattern;
	struct gt_error err;

	if (gt_pattern_compile(&pattern, text, letters, "--test", &err) < 0)
		fail_msg("%s", err.message);
	bool found = gt_pattern_matches(&pattern, name);

	gt_pattern_finish(&pattern);
	return found;
}

TEST(the_dialect_is_as_documented)
{
	static const char *const rows[][3] = {
		/* The pattern, a name that it matches, and one that it does not. */
		{"gemm", "sgemm_tn", "GEMM"},
		{"^step \\d+$", "step 12", "step d"},
		{"^\\D\\w\\W\\s\\S$", "a_- x", "1_- x"},
		{"^[\\d.]+$", "1.5", "d"},
		{"^[^\\s\\d]+$", "sd\\", "a b"},
		{"^[\\w\\-\\]]+$", "a_-]", "a\\"},
		{"^[a\\-z]$", "-", "b"},
		{"^[\\^\\.\\\\]+$", "^.\\", "a"},
		{"^[][:alpha:]\\d]+$", "]a1", "\\"},
		{"f\\<int\\*\\>\\(\\)", "f<int*>()", "f int*()"},
		{"\\{a\\}\\[\\]\\\\d", "{a}[]\\d", "{a}[]1"},
		{"\\bmain\\b", "ns::main()", "domain"},
		{"^(?:ab|c){2,3}$", "abc", "ab"},
		{"^a+?b$", "aab", "b"},
		{"^x(.*)?\\d{2,}$", "xy123", "x1"},
		{"^(a*b|c)+$", "aabc", "ca"},
		{"^a$|^b$|^c$|^d$|^e$|^f$|^g$|^h$|\\bi\\b", "i j", "ij"},
		{"^.{0,1000}x$", "ax", "xa"},
		{"^a$\n^b$\r\n\n", "b", "ab"},
		{"^a.b$", "a\nb", "a b\n"},
		{"^(?!nccl)", "gemm", "ncclKernel"},
		{"^((a+)+b|a*c)", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaac",
		 "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaadbc"},
	};

	for (size_t i = 0; i < GT_COUNT_OF(rows); i++)
		if (!matches(rows[i][0], GT_EXACT_CASE, rows[i][1]) ||
		    matches(rows[i][0], GT_EXACT_CASE, rows[i][2]))
			fail_msg("%s", rows[i][0]);
	assert_true(matches("", GT_EXACT_CASE, "anything"));
	assert_true(matches("^cu\\w[\\d\\-]", GT_ANY_CASE, "CUx-"));
	assert_false(gt_pattern_matches(&(struct gt_pattern){0}, ""));
}

TEST(the_locale_changes_nothing)
{
	assert_non_null(setlocale(LC_ALL, "C.UTF-8"));
	assert_true(matches("^..$", GT_EXACT_CASE, "\xc3\xa9"));
	setlocale(LC_ALL, "C");
}

TEST(the_rest_is_refused)
{
	static const char *const texts[] = {"(",
					    "a)",
					    "[a",
					    "[]",
					    "[[:alpha",
					    "[a\\",
					    "a\\",
					    "*a",
					    "a**",
					    "a{3,2}",
					    "(a)\\1",
					    "(*UTF)a",
					    "a{99999999999999999999}",
					    "fine\n("};
	struct gt_pattern pattern;
	struct gt_error err;

	for (size_t i = 0; i < GT_COUNT_OF(texts); i++) {
		if (gt_pattern_compile(&pattern, texts[i], GT_EXACT_CASE, "--test", &err) == 0)
			fail_msg("%s", texts[i]);
		assert_non_null(strstr(err.message, "is no regular expression"));
		gt_pattern_finish(&pattern);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_dialect_is_as_documented),
		cmocka_unit_test(the_locale_changes_nothing),
		cmocka_unit_test(the_rest_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
