#include "base/text.h"
#include "replay/source_types.h"
#include "unit.h"

static size_t questions;

static size_t answer_double(void *context, const char *name)
{
	(void)context;
	questions++;
	return gt_starts_with(name, "REAL") ? 10 : 0;
}

static const char *meaning(const char *source, const char *name)
{
	struct gt_source_types types = {0};

	questions = 0;
	gt_source_types_read(&types, source);
	size_t index = gt_source_types_find(&types, name, answer_double, NULL);

	gt_source_types_finish(&types);
	return gt_source_scalars[index];
}

TEST(the_compiler_is_asked_only_what_the_text_leaves_open)
{
	static const struct {
		const char *source, *meaning;
		size_t questions;
	} cases[] = {
		{"typedef uint4 a; typedef const a t;", "uint", 0},
		{"typedef struct s t; struct s { half a, b[2 * (3)]; half2 c; };", "half", 0},
		{"typedef struct { REAL a; double b; REAL c; } t;", "double", 1},
		{"typedef struct { float a, *b; } t;", "void", 0},
		{"typedef struct { float a; struct { int b; } c; } t;", "void", 0},
		{"typedef struct { int a, b; } t;", "void", 0},
		{"typedef struct {} t;", "void", 0},
		{"typedef struct s { float a; struct s b; } t;", "void", 0},
		{"typedef float t; typedef int t;", "void", 1},
		{"typedef float *t;", "void", 1},
		{"/* typedef int t; */ typedef float t; // typedef int t;", "float", 0},
	};

	for (size_t i = 0; i < GT_COUNT_OF(cases); i++) {
		assert_string_equal(meaning(cases[i].source, "t"), cases[i].meaning);
		assert_int_equal(questions, cases[i].questions);
	}
}

/* Going over the rest of the source again for each piece would take minutes. */
TEST(a_long_source_is_read_once)
{
	static const char *const pieces[] = {"/* %zu", "struct s%zu {", "struct __attribute__((%zu",
					     "typedef t t%zu;", "struct s { REAL%zu a; };"};

	for (size_t i = 0; i < GT_COUNT_OF(pieces); i++) {
		struct gt_buffer source = {0};

		gt_buffer_text(&source, "typedef struct s t;");
		for (size_t k = 0; k < 100000; k++)
			gt_buffer_printf(&source, pieces[i], k);
		assert_string_equal(meaning(gt_buffer_string(&source), "t"), "void");
		assert_true(questions <= 64);
		gt_buffer_finish(&source);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_compiler_is_asked_only_what_the_text_leaves_open),
		cmocka_unit_test(a_long_source_is_read_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
